"""Named columns of numbers and categories."""

import re
import unicodedata
from collections import Counter
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from potstill.errors import InputError
from potstill.inputs.columns import ColumnarInput, Reading
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.readers.table import MISSING, Block, as_text, cell_text

STRING = "string"
UNKNOWN = "\x01unknown"
"""What a model is fed for every category that it does not know."""


class TensorInput(BaseModel):
    """One of the model's inputs."""

    name: str
    dtype: str
    shape: list[int]
    """Of one row: one size, or none for a bare value."""

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1


class Feature(BaseModel):
    """What the model takes in one column."""

    dtype: str
    categories: list[str] = []
    """The strings that it knows."""
    codes: list[float] = []
    """The numbers that it knows, where numbers stand for categories."""
    takes_unknown: bool = True
    takes_missing: bool = False

    @cached_property
    def _positions(self) -> dict[str, int]:
        aliases = list(map(_alias, self.categories))
        counts = Counter(aliases)
        loose = {alias: at for at, alias in enumerate(aliases) if counts[alias] == 1}
        return loose | {category: at for at, category in enumerate(self.categories)}

    def position(self, cell: str) -> int:
        """Where the cell is in `categories`. Just past their end stands for an unknown one."""
        spellings = [cell, cell.strip(), _alias(cell)]
        if cell.strip().lower() in MISSING:
            spellings += ["", "nan"]  # What a missing category is called once exported.
        known = (self._positions[each] for each in spellings if each in self._positions)
        return next(known, len(self.categories))


class TableInput(ColumnarInput):
    """Rows are a matrix of floats, with each category as its position among the model's own."""

    kind: Literal["table"] = "table"
    tensors: list[TensorInput]
    features: list[Feature]
    """One for each column of each tensor."""

    @property
    def width(self) -> int:
        return len(self.features)

    @property
    def row_dtype(self) -> str:
        narrow = all(tensor.dtype in ("float32", STRING) for tensor in self.tensors)
        return "float32" if narrow else "float64"

    def feed(self, rows: Array) -> dict[str, Array]:
        fed, start = {}, 0
        for tensor in self.tensors:
            part = rows[:, start : start + tensor.width]
            if tensor.dtype == STRING:
                strings, offsets = self._strings[tensor.name]
                part = strings[part.astype(np.intp) + offsets]
            else:
                part = np.ascontiguousarray(part, tensor.dtype)
            fed[tensor.name] = part if tensor.shape else part[:, 0]
            start += tensor.width
        return fed

    @cached_property
    def _strings(self) -> dict[str, tuple[Array, Array]]:
        """For each tensor, its columns' strings end to end, and where each column's start."""
        found, features = {}, iter(self.features)
        for tensor in self.tensors:
            columns = [[*next(features).categories, UNKNOWN] for _ in range(tensor.width)]
            strings = np.array([string for column in columns for string in column], object)
            found[tensor.name] = strings, np.cumsum([0, *map(len, columns[:-1])])
        return found

    @cached_property
    def _takes_any_float(self) -> bool:
        return all(each.dtype == self.row_dtype and each.takes_unknown for each in self.features)

    def _takes_unnamed(self) -> bool:
        return len(self.tensors) == 1

    def _from_block(self, block: Block, reading: Reading) -> Array:
        rows = np.empty((len(block), self.width), self.row_dtype)
        for at, feature in enumerate(self.features):
            if feature.dtype == STRING:
                cells = as_text(block.columns[at])
                positions = {cell: feature.position(cell) for cell in set(cells)}
                rows[:, at] = list(map(positions.__getitem__, cells))
            else:
                rows[:, at] = reading.numbers(
                    block, at, feature.dtype, missing=feature.takes_missing
                )
            if not feature.takes_unknown:
                known = feature.codes or range(len(feature.categories))
                names = listed(feature.categories or list(map(cell_text, feature.codes)))
                wrong = ~(np.isin(rows[:, at], known) | np.isnan(rows[:, at]))
                why = f"and the model takes only these categories: {names}"
                reading.refuse(block, at, wrong, "unknown_category", why)
        return rows

    def _shaped(self, rows: Array) -> Array:
        if not self._takes_unnamed():
            names = listed(self.columns or [])
            message = f"The model takes named columns ({names}), and an array has no names."
            raise InputError("unsupported_data", f"{message} Give a table, such as a CSV file.")
        if rows.ndim == 0 or rows.size == 0:
            raise InputError("no_rows", f"The array has shape {rows.shape}: it holds no rows.")
        if rows.size != len(rows) * self.width:
            message = f"The array has shape {rows.shape}, and the model takes (rows, {self.width})."
            raise InputError("wrong_shape", message)
        return rows.reshape(len(rows), self.width)

    def _typed(self, rows: Array, first_row: int) -> Array:
        is_numeric = rows.dtype.kind in "iuf"
        if is_numeric and self._takes_any_float:
            with np.errstate(all="ignore"):
                whole: Array = rows.astype(self.row_dtype, order="C") + 0
            if np.isfinite(whole).all():  # Nothing to check column by column, which is slow.
                return whole
        block = Block([each if is_numeric else as_text(each) for each in rows.T], first_row)
        reading = Reading(self.columns or [str(at) for at in range(self.width)])
        typed = self._from_block(block, reading)
        reading.parser.finish()
        return typed


def _alias(category: str) -> str:
    """One spelling for what saving a file changes: ` a` and `a`, `1.0` and `1`, `TRUE`."""
    category = " ".join(unicodedata.normalize("NFC", category).split())
    if category.lower() in ("true", "false"):
        return category.lower()
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", category)
