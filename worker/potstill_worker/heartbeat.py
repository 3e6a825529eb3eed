"""Keeps a lease alive from its own thread, whatever the attempt is busy with."""

import logging
import threading
from collections.abc import Callable
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from potstill_models.leases import Lease, LeaseLost, Update

# Also the longest that a cancelled job keeps running, and that progress is out of date.
_BEAT_SECONDS = 0.3

_log = logging.getLogger(__name__)


class Heartbeat:
    """Each beat also stores the progress and metrics gathered since the last."""

    def __init__(self, lease: Lease, on_lost: Callable[[], None]) -> None:
        self._lease = lease
        self._on_lost = on_lost
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self.unsaved: list[Update] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _beat(self) -> None:
        while not self._stop.wait(_BEAT_SECONDS):
            updates = self.unsaved[:]
            try:
                self._lease.renew(updates)
                del self.unsaved[: len(updates)]
            except LeaseLost:
                self._on_lost()
                return
            except SQLAlchemyError as error:
                # Keep working: if the lease outlives the outage, nothing is lost.
                _log.warning("Could not renew the lease on %s: %s", self._lease.job_id, error)
                self._stop.wait(1)
