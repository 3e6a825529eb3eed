"""What arrays and tables share: either can come as a NumPy file or as columns of cells."""

from abc import abstractmethod
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from potstill.errors import InputError
from potstill.inputs.base import ModelInput
from potstill.readers import arrays, columnar, tables, wrappers
from potstill.readers.data_file import Array, Chunk, DataFile
from potstill.readers.formats import identify, listed
from potstill.readers.numbers import Numbers
from potstill.readers.table import Block, Table, as_text, labels

_CHUNK_VALUES = 1 << 21


class Reading:
    """One pass over the columns `names` of a table."""

    def __init__(self, names: list[str], *, semicolons: bool = False) -> None:
        self.names = names
        self.parser = Numbers(doubt_points=semicolons)

    def numbers(self, block: Block, at: int, dtype: str, *, missing: bool = False) -> Array:
        """A column as float64 values that `dtype` holds. They may be NaN only if `missing`."""
        values = self.parser.parse(block.columns[at], lambda row: block.place(row, self.names[at]))
        absent = np.isnan(values)
        if not missing:
            why = "a missing value, and the model takes none here. Fill in or drop such rows"
            self.refuse(block, at, absent, "missing_value", why)
        with np.errstate(all="ignore"):
            typed = values.astype(dtype).astype(np.float64)
        is_float = dtype.startswith("float")
        fits = np.isfinite(typed) if is_float else (typed == values) & (np.abs(values) < 2**53)
        why = f"which does not fit the model's type, {dtype}"
        self.refuse(block, at, ~(fits | absent), "wrong_type", why)
        # One bit pattern for each value, since rows are told apart by their bytes.
        return np.where(absent, np.nan, typed + 0)

    def refuse(self, block: Block, at: int, wrong: Array, code: str, why: str) -> None:
        """Name the first row that is `wrong`, if any is."""
        if wrong.any():
            row = int(wrong.argmax())
            (cell,) = as_text(block.columns[at][row : row + 1])
            shown = repr(cell[:60]) if cell.strip() else "empty"
            raise InputError(code, f"{block.place(row, self.names[at])} is {shown}, {why}.")


class ColumnarInput(ModelInput):
    columns: list[str] | None = None
    """The table's columns, in the order of the model's features.

    If the model names none, the first file does. Empty if that has no names either: then any
    table of the right width is read from left to right.
    """

    @property
    @abstractmethod
    def width(self) -> int | None:
        """The number of values in a row, if the model fixes it."""

    def read(self, file: DataFile) -> Iterator[Chunk]:
        file = wrappers.unwrap(file)
        is_table = identify(file.path) in ("other", "zip")
        return self._read_table(file) if is_table else self._read_array(file)

    def take(self, rows: Any) -> Array:
        table = columnar.from_memory(rows)
        if table is None:
            return self._typed(self._shaped(np.asarray(rows)), 0)
        return np.concatenate([chunk.rows for chunk in self._chunks(table, None)])

    def name_columns(self, names: list[str] | None) -> None:
        """Take the names that a user gave as `teacher.columns`."""
        if names is None:
            return
        if len(set(names)) < len(names):
            raise InputError("wrong_columns", "`columns` names a column twice.", "columns")
        if self.width not in (None, len(names)):
            message = f"`columns` has {len(names)} names, and the model takes {self.width} values."
            raise InputError("wrong_columns", message, "columns")
        self.columns = names

    @abstractmethod
    def _from_block(self, block: Block, reading: Reading) -> Array:
        """Checked rows, from a block that starts with the model's columns."""

    @abstractmethod
    def _shaped(self, rows: Array) -> Array:
        """A user's whole array in the shape of the model's rows, without reading its values."""

    @abstractmethod
    def _typed(self, rows: Array, first_row: int) -> Array:
        """Checked rows, from a part of that array."""

    def _read_array(self, file: DataFile) -> Iterator[Chunk]:
        rows, given = arrays.read(file)
        rows = self._shaped(rows)
        self.columns = self.columns or []
        size = max(1, _CHUNK_VALUES // prod(rows.shape[1:]))
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            yield Chunk(self._typed(rows[part], start), None if given is None else given[part])

    def _read_table(self, file: DataFile) -> Iterator[Chunk]:
        label = file.options.label
        if file.options.input:
            message = "`input` does not apply to a table: the model says which columns it takes."
            raise InputError("inapplicable", f"{message} See `teacher.columns`.", "input")
        table = tables.read(file, [*(self.columns or ()), *filter(None, [label])])
        return self._chunks(table, label)

    def _chunks(self, table: Table, label: str | None) -> Iterator[Chunk]:
        positions = self._positions(table, label)
        reading = Reading([table.names[at] for at in positions], semicolons=table.semicolons)
        if self.columns is None:
            self.columns = reading.names if table.is_named else []
        labelled = table.find([label] if label else [], "label")
        if set(labelled) & set(positions):
            message = f"The column {label!r} is one of the model's inputs, so it is not the label."
            raise InputError("ambiguous_column", message, "label")
        for block in table.blocks(positions + labelled):
            given = labels(block.columns[-1]) if label else None
            yield Chunk(self._from_block(block, reading), given)
        reading.parser.finish()

    def _takes_unnamed(self) -> bool:
        """Whether the order of the model's features is one that a user can be expected to know."""
        return True

    def _positions(self, table: Table, label: str | None) -> list[int]:
        if self.columns and (table.is_named or not self._takes_unnamed()):
            return table.find(self.columns)
        positions = table.data_columns(label)
        if not positions or self.width not in (None, len(positions)):
            names = listed([table.names[at] for at in positions])
            raise InputError(
                "wrong_shape",
                f"The table has {len(positions)} columns ({names}), and the model takes "
                f"{self.width or 'some'}. List its features in order in `teacher.columns`, or "
                "name the column of labels in `label`.",
            )
        return positions
