"""Alembic's entry point. From the `alembic` command it uses the `POTSTILL_*` settings."""

from alembic import context
from sqlalchemy import func, select

from potstill_models.database import Database
from potstill_models.settings import load_settings
from potstill_models.tables import Base

_ADVISORY_LOCK = 0x706F7473

database = context.config.attributes.get("database") or Database(load_settings())
with database.writer.begin() as connection:
    # Two starts must not both migrate. On SQLite the write transaction already ensures that.
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    context.configure(connection, target_metadata=Base.metadata, transactional_ddl=True)
    context.run_migrations()
