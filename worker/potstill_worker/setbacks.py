"""Ways for an attempt to end through no known fault of the job."""

from potstill.resources import JobError


class Interrupted(Exception):
    """The worker is stopping, or the job is no longer this attempt's."""


class Setback(Exception):
    """Another attempt may succeed, once `delay` seconds have passed."""

    def __init__(self, code: str, message: str, delay: float = 0) -> None:
        self.error = JobError(code=code, message=message)
        self.delay = delay
