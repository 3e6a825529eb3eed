"""A table from any source: named columns of cells that have not been given a type."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.formats import listed

Cells = Sequence[str] | Array
"""Text, or numbers where the source stores them as such. NaN is then an empty cell."""

BLOCK_CELLS = 1 << 18
BLOCK_CHARACTERS = 1 << 24
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"})
"""How people write that there is no value, in lower case."""

# What pandas calls its index: nothing in CSV, this once read back, and that in Parquet.
_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class Block:
    """Consecutive rows of the columns that were asked for."""

    columns: list[Cells]
    first_row: int
    lines: Sequence[int] | None = None
    """Where an editor shows each row."""

    def __len__(self) -> int:
        return len(self.columns[0])

    def place(self, row: int, column: str) -> str:
        line = f"; line {self.lines[row]}" if self.lines else ""
        return f"Row {self.first_row + row} (counting from 0{line}), column {column!r}"


@dataclass(frozen=True)
class Table:
    names: list[str]
    """Without a header, the columns' positions."""
    reader: Callable[[list[int]], Iterator[Block]]
    """Reads the columns at these positions, from the first row on."""
    semicolons: bool = False
    """They suggest a country where a point may separate thousands."""

    @property
    def is_named(self) -> bool:
        """False without a header, and for the 0, 1, 2 that pandas makes up."""
        names = [self.names[at] for at in self.data_columns(None)]
        return names != [str(at) for at in range(len(names))]

    def blocks(self, positions: list[int]) -> Iterator[Block]:
        block = None
        for block in self.reader(positions):
            yield block
        if block is None:
            raise InputError("no_rows", "The table has a header and no rows.")

    def data_columns(self, label: str | None) -> list[int]:
        """Every position but the label's and an index's."""
        skipped = self.find([label], "label") if label else []
        named = (at for at, name in enumerate(self.names) if not _INDEX.fullmatch(name))
        return [at for at in named if at not in skipped]

    def find(self, wanted: Sequence[str], param: str | None = None) -> list[int]:
        """The position of each wanted column."""
        found = matches(wanted, self.names)
        if absent := [repr(name) for name, at in zip(wanted, found, strict=True) if not at]:
            held = f"Its columns are: {listed(self.names)}" if self.is_named else "It has no header"
            message = f"The table has no column {listed(absent)}. {held}."
            raise InputError("missing_column", message, param)
        for name, positions in zip(wanted, found, strict=True):
            if len(positions) > 1:
                rivals = " and ".join(repr(self.names[at]) for at in positions[:5])
                message = f"The columns {rivals} both match {name!r}. Rename or remove one."
                raise InputError("ambiguous_column", message, param)
        return [positions[0] for positions in found]


def matches(wanted: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """For each wanted name, the positions in `names` that spell it."""
    found: list[list[int]] = [[] for _ in wanted]
    for spell in (_plain, _letters, str.strip):
        theirs, ours = defaultdict(list), defaultdict(set)
        for at, name in enumerate(names):
            theirs[spell(name)].append(at)
        for name in wanted:
            ours[spell(name)].add(name)
        for at, key in enumerate(map(spell, wanted)):
            # A spelling that blurs two wanted names cannot tell which of them a column is.
            if key and len(ours[key]) == 1 and not found[at]:
                found[at] = theirs[key]
    return found


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFC", name)).casefold()


def _letters(name: str) -> str:
    """skl2onnx turns all other characters of an input's name into underscores."""
    return re.sub(r"[\W_]", "", name).casefold()


def as_text(cells: Cells) -> Sequence[str]:
    return list(map(cell_text, cells.tolist())) if isinstance(cells, np.ndarray) else cells


def cell_text(value: Any) -> str:
    """A typed value as a CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        whole = float(value).is_integer() and abs(float(value)) < 2**53
        return "" if value != value else str(int(value) if whole else value)
    if isinstance(value, datetime) and value == value and value.time() == time():
        return str(value.date())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def labels(cells: Cells) -> Array:
    return np.array([cell.strip() for cell in as_text(cells)], str)
