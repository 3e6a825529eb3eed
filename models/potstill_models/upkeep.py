"""The background work that every API and worker process shares."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from potstill_models import collector, sweeper
from potstill_models.backend import Backend
from potstill_models.errors import brief

_COLLECTIONS_PER_GARBAGE_AGE = 4

_log = logging.getLogger(__name__)


@contextmanager
def running(backend: Backend) -> Iterator[None]:
    settings = backend.settings
    stopping = threading.Event()
    recovering = False
    collect_at = 0.0

    def sweep() -> None:
        # No lease could be renewed during an outage, so its workers get a turn before we judge.
        nonlocal recovering
        spare_leases, recovering = recovering, True
        sweeper.sweep(backend, spare_leases=spare_leases)
        recovering = False

    def collect() -> None:
        nonlocal collect_at
        if time.monotonic() >= collect_at:
            seen = takewhile(lambda _: not stopping.is_set(), collector.collect(backend))
            _log.debug("The collector looked at %d objects", sum(1 for _ in seen))
            collect_at = time.monotonic() + settings.garbage_seconds / _COLLECTIONS_PER_GARBAGE_AGE

    with every(settings.sweep_seconds, sweep), every(settings.sweep_seconds, collect):
        try:
            yield
        finally:
            stopping.set()


@contextmanager
def every(seconds: float, chore: Callable[[], None]) -> Iterator[None]:
    """Repeat `chore` in a thread. A failure is logged, and the next turn tries again."""
    stopping = threading.Event()

    def repeat() -> None:
        while not stopping.wait(seconds):
            try:
                chore()
            except Exception as error:
                _log.warning("Upkeep failed, and will try again: %s", brief(error))

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
