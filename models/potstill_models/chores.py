"""Work that repeats in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from potstill_models.errors import brief

_log = logging.getLogger(__name__)


@contextmanager
def every(seconds: float, chore: Callable[[], None], *, at_the_end: bool = False) -> Iterator[None]:
    """Repeat `chore` in a thread. A failure is logged, and the next turn tries again."""
    stopping = threading.Event()

    def repeat() -> None:
        is_last, failed = False, False
        while not is_last:
            if (is_last := stopping.wait(seconds)) and (failed or not at_the_end):
                return
            try:
                chore()
                failed = False
            except Exception as error:
                if not failed:  # Once for each outage.
                    _log.warning("Upkeep failed, and will try again: %s", brief(error))
                failed = True

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
