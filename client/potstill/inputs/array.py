"""One numeric tensor a row."""

from math import prod
from typing import Literal

import numpy as np

from potstill.errors import InputError
from potstill.inputs import pixels
from potstill.inputs.columns import ColumnarInput, Reading
from potstill.readers.data_file import Array
from potstill.readers.table import Block


class ArrayInput(ColumnarInput):
    kind: Literal["array"] = "array"
    name: str
    """The name of the model's input."""
    dtype: str
    shape: list[int | None]
    """The shape of one row. A size that the model leaves free is None until data fixes it."""
    scaling: pixels.PixelScaling | None = None
    """Set where the files hold pixels, which are scaled as they are read."""

    @property
    def width(self) -> int | None:
        return prod(size or 0 for size in self.shape) or None

    def feed(self, rows: Array) -> dict[str, Array]:
        return {self.name: rows}

    def _from_block(self, block: Block, reading: Reading) -> Array:
        dtype = "float64" if self.scaling else self.dtype
        columns = [reading.numbers(block, at, dtype) for at in range(len(reading.names))]
        return self._typed(self._shaped(np.stack(columns, axis=1)), block.first_row)

    def _shaped(self, rows: Array) -> Array:
        if rows.dtype.kind not in "biuf":
            message = f"The array holds {rows.dtype} values, and the model takes numbers."
            raise InputError("wrong_type", message)
        if rows.ndim == 0 or rows.size == 0:
            raise InputError("no_rows", f"The array has shape {rows.shape}: it holds no rows.")
        given = rows.shape[1:]
        if len(given) == len(self.shape) and all(
            wanted in (None, size) for wanted, size in zip(self.shape, given, strict=True)
        ):
            self.shape = list(given)
            return rows
        wanted = tuple(size or -1 for size in self.shape)
        if _reshapes_one_way(given, wanted):
            return rows.reshape(len(rows), *wanted)
        sizes = ", ".join(str(size or "any") for size in self.shape)
        raise InputError(
            "wrong_shape",
            f"The array has shape {rows.shape}, and the model takes (rows, {sizes}). "
            "Save one row for each example, with the features that the teacher was trained on.",
        )

    def _typed(self, rows: Array, first_row: int) -> Array:
        if self.scaling:
            gain, offset = self.scaling.factors()
            rows = rows * gain + offset
        elif first_row == 0 and self.dtype.startswith("float"):
            pixels.refuse_unscaled(rows, self.shape)
        with np.errstate(all="ignore"):
            typed = np.ascontiguousarray(rows, self.dtype)
        fits = np.isfinite(typed) if typed.dtype.kind == "f" else typed == rows
        if fits.all():
            return typed
        row, column = np.argwhere(~fits.reshape(len(rows), -1))[0]
        value = rows[row].flat[column]
        place = f"Row {first_row + row}, column {column} (counting from 0)"
        if np.isfinite(value):
            message = f"{place} is {value}, which does not fit the model's type, {self.dtype}."
            raise InputError("wrong_type", message)
        shown = "NaN" if np.isnan(value) else "infinite"
        raise InputError("not_finite", f"{place} is {shown}. Fill in or drop such rows.")


def _reshapes_one_way(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether a reshape has only one reading. With channels it has two: first or last."""
    if -1 in wanted or prod(given) != prod(wanted):
        return False
    have, want = ([size for size in shape if size > 1] for shape in (given, wanted))
    return have == want or len(want) == 1 or (len(have) == 1 and len(want) == 2)
