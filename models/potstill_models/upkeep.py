"""The background work that every API and worker process shares."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from potstill_models import collector, deliveries, sweeper, webhooks
from potstill_models.backend import Backend
from potstill_models.chores import every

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

    with (
        every(settings.sweep_seconds, sweep),
        every(settings.sweep_seconds, collect),
        deliveries.sending(backend, webhooks.TARGET),
    ):
        try:
            yield
        finally:
            stopping.set()
