"""Divides the transfer set by the rows' content, so that duplicates stay on one side."""

from dataclasses import dataclass

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array

_MIN_DISTINCT_ROWS = 10
_SHARES = (0.08, 0.15)


@dataclass(frozen=True)
class Split:
    """Row indices, each part in an order that does not depend on the order in the file."""

    train: Array
    validation: Array
    """Chooses among checkpoints."""
    held_out: Array
    """Seen only by the report. Empty when there is an eval set."""


def divide(
    fingerprints: Array, *, hold_out: bool, most: tuple[int, int] = (2_000, 10_000)
) -> Split:
    """`most` are the validation and held-out rows that are worth giving up."""
    order = np.argsort(fingerprints, kind="stable")
    ordered = fingerprints[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if len(starts) < _MIN_DISTINCT_ROWS:
        raise InputError(
            "too_few_rows",
            f"There are {len(starts)} distinct rows. Give at least {_MIN_DISTINCT_ROWS}; "
            "a thousand or more make a good student.",
        )
    validation, held_out = (
        min(max(1, round(share * len(starts))), cap)
        for share, cap in zip(_SHARES, most, strict=True)
    )
    first, second = starts[validation], starts[validation + held_out * hold_out]
    return Split(train=order[second:], validation=order[:first], held_out=order[first:second])
