"""Refusals, each with the HTTP status that the API gives it."""

from potstill.errors import PotstillError


class Refusal(PotstillError):
    status = 400


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also the answer for another project's ids, so that they cannot be probed."""

    status = 404

    def __init__(self, kind: str, name: str) -> None:
        super().__init__("not_found", f"There is no {kind} {name!r}.")


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class TooMany(Refusal):
    status = 429


def is_disk_full(error: Exception) -> bool:
    """The store and the databases say so only in words."""
    return any(words in str(error) for words in ("No space left on device", "disk is full"))


def brief(error: Exception) -> str:
    """For logs: the store's errors go on for dozens of lines."""
    return str(error).partition("\n")[0]
