"""The three stateful parts, opened together."""

from sqlalchemy import select

from potstill_models.database import Database
from potstill_models.errors import brief
from potstill_models.queue import Queue
from potstill_models.settings import Settings
from potstill_models.store import Store
from potstill_models.tables import JobRow


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.store = Store(settings)
        self.queue = Queue(settings)

    def unready(self) -> dict[str, str]:
        """The parts that do not answer, with their errors."""
        checks = {
            "database": self._check_database,
            "broker": self.queue.check,
            "storage": self.store.check,
        }
        failed = {}
        for part, check in checks.items():
            try:
                check()
            except Exception as error:
                failed[part] = brief(error)
        return failed

    def _check_database(self) -> None:
        with self.database.read() as session:
            session.scalar(select(JobRow.id).limit(1))
