"""Limits on what one input may unpack to. The operator sets each as `POTSTILL_<NAME>`."""

from pydantic import BaseModel, PositiveInt

from potstill.errors import InputError


class Limits(BaseModel):
    max_unpacked_bytes: PositiveInt = 200 * 2**30
    max_archive_entries: PositiveInt = 5_000_000
    max_image_pixels: PositiveInt = 150_000_000
    max_parameters: PositiveInt = 10_000_000_000

    def enforce(self, limit: str, amount: int, what: str) -> None:
        """Refuse if `amount` is over the named limit. `what` has a `{}` for the amount."""
        allowed = getattr(self, limit)
        if amount > allowed:
            raise InputError(
                "over_limit",
                f"{f'{amount:,}'.join(what.rsplit('{}', 1))}, over the limit of {allowed:,} "
                f"(POTSTILL_{limit.upper()}).",
            )
