"""The Potstill client: submit distillation jobs and run the students that they produce."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from potstill.client import Client
    from potstill.errors import (
        AccessDenied,
        ApiError,
        ChecksumMismatch,
        Conflict,
        InputError,
        InvalidRequest,
        JobCancelled,
        JobFailed,
        NotFound,
        PotstillError,
        QueueFull,
        Unreachable,
    )
    from potstill.report import Report
    from potstill.resources import Job
    from potstill.spec import Spec
    from potstill.student import Student

__version__ = "0.1.0"
__all__ = [
    "AccessDenied",
    "ApiError",
    "ChecksumMismatch",
    "Client",
    "Conflict",
    "InputError",
    "InvalidRequest",
    "Job",
    "JobCancelled",
    "JobFailed",
    "NotFound",
    "PotstillError",
    "QueueFull",
    "Report",
    "Spec",
    "Student",
    "Unreachable",
]

_HOMES = {
    "Client": "client",
    "Job": "resources",
    "Report": "report",
    "Spec": "spec",
    "Student": "student",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` is quick and `Client` works without the `predict` extra.
    if name not in __all__:
        raise AttributeError(f"module 'potstill' has no attribute {name!r}")
    return getattr(import_module(f"potstill.{_HOMES.get(name, 'errors')}"), name)
