"""Compares a converted model with its original."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from potstill.errors import InputError, PotstillError
from potstill.readers.data_file import Array
from potstill.runtime import open_session

BATCH_ROWS = 64
# How far any one output may be off, as a share of the outputs' range.
_ROUNDING = 1e-3
# And how far trees may be off on average: a value on a split can change sides in float32.
_TREES = 5e-3


@dataclass(frozen=True)
class Check:
    """How closely a converted model matched its original."""

    rows: int
    differing_rows: int
    """Those that are off by more than rounding. Only trees may have any."""
    largest_gap: float


def compare(
    path: Path,
    feed: Mapping[str, Array],
    output: str,
    expected: Array,
    *,
    has_trees: bool = False,
) -> Check:
    """Run the model at `path` on `feed`, and refuse it unless `output` is as `expected`."""
    count = len(expected)
    # Batches of several sizes, so that a size that was fixed on export cannot pass.
    cuts = sorted({*(min(count, cut) for cut in (0, 1, 4, count)), *range(4, count, BATCH_ROWS)})
    with refusing("ONNX Runtime could not run the converted model on batches of any size"):
        session = open_session(path)
        batches = [
            session.run([output], {name: rows[start:end] for name, rows in feed.items()})[0]
            for start, end in pairwise(cuts)
        ]
        wanted = expected.reshape(count, -1).astype(np.float64)
        actual = np.concatenate([batch.ravel() for batch in batches]).reshape(count, -1)
        # One score for two classes may have become a column for each.
        is_paired = (wanted.shape[1], actual.shape[1]) == (1, 2)
        actual = (actual[:, 1] if is_paired else actual).reshape(wanted.shape)
    if not np.isfinite(wanted).all():
        message = "The model answers NaN or infinity for some example rows. Check those rows."
        raise InputError("teacher_not_finite", message)

    gaps = np.abs(actual - wanted).max(axis=1)
    allowed = _ROUNDING * np.ptp(wanted) + 1e-5 * np.abs(wanted).max()
    differing = np.flatnonzero(~(gaps <= allowed))
    if len(differing) and not (has_trees and gaps.mean() <= _TREES * np.ptp(wanted)):
        row = differing[0]
        column = np.abs(actual[row] - wanted[row]).argmax()
        raise InputError(
            "conversion_mismatch",
            f"The converted model differs from the original on {len(differing):,} of {count:,} "
            f"example rows: for row {row} (counting from 0) it gives {actual[row, column]:.6g} "
            f"instead of {wanted[row, column]:.6g}. Look for a step that is random, branches on "
            "values, needs float64 or treats missing values specially.",
        )
    return Check(rows=count, differing_rows=len(differing), largest_gap=float(gaps.max()))


@contextmanager
def refusing(what: str, advice: str = "") -> Iterator[None]:
    """A model's own code and the exporters can raise anything, often with pages of advice."""
    try:
        yield
    except PotstillError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0][:300].rstrip(".")
        message = f"{what} ({type(cause).__name__}: {reason}). {advice}"
        raise InputError("conversion_failed", message.strip()) from error
