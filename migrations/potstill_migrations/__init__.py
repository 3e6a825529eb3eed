"""The database schema's history."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from potstill.errors import PotstillError
from potstill_models.database import Database


def upgrade(database: Database) -> None:
    """Bring the schema up to date. Safe to call from several processes at once."""
    try:
        command.upgrade(configure(database), "head")
    except CommandError as error:
        message = f"The database was written by a newer Potstill; upgrade this one. ({error})"
        raise PotstillError("schema_too_new", message) from error


def is_current(database: Database) -> bool:
    head = ScriptDirectory.from_config(configure(database)).get_current_head()
    with database.engine.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision() == head


def configure(database: Database) -> Config:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
