"""Every error that Potstill raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class PotstillError(Exception):
    """An error with a stable `code` and, where one spec field is at fault, its path in `param`."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.param = param


class InputError(PotstillError):
    """A teacher, data set or spec cannot be used as given. Trying again will not help."""


class ApiError(PotstillError):
    """The service refused a request."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(code, message, param)
        self.status = status


class AccessDenied(ApiError):
    """The key is unknown or revoked, or may not do this."""


class NotFound(ApiError):
    """The project has no such file, job or artifact."""


class Conflict(ApiError):
    """The job or file is in a state that does not allow this."""


class InvalidRequest(ApiError):
    """The spec or the upload is at fault. Trying again will not help."""


class QueueFull(ApiError):
    """The project has too many queued jobs. Try again once some have run."""


class ChecksumMismatch(PotstillError):
    """A file changed on its way. Trying again may help."""


class Unreachable(PotstillError):
    """No service answered."""


class JobFailed(PotstillError):
    """A job failed or was cancelled."""

    def __init__(self, job_id: str, code: str, message: str, param: str | None = None) -> None:
        super().__init__(code, message, param)
        self.job_id = job_id


class JobCancelled(JobFailed):
    """Somebody cancelled the job."""


class MissingExtra(PotstillError, ImportError):
    """A feature needs packages that the plain install leaves out."""


@contextmanager
def needs_extra(extra: str, or_else: str = "") -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except (ModuleNotFoundError, MissingExtra) as error:
        message = (
            f'This needs the `{extra}` extra. In a Potstill checkout: pip install ".[{extra}]"'
        )
        raise MissingExtra("missing_extra", f"{message}{or_else and f', or {or_else}.'}") from error


@contextmanager
def blame(param: str, filename: str) -> Iterator[None]:
    """Name the file and the spec field in an `InputError` raised while reading one input."""
    try:
        yield
    except InputError as error:
        path = f"{param}.{error.param}" if error.param else param
        raise InputError(error.code, f"{filename}: {error.message}", path) from error
