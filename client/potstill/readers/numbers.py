"""Cells as numbers. What could be read in two ways is refused."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.table import MISSING, Cells

Place = Callable[[int], str]
"""Names the cell in a row, for a message."""

_WORDS = dict.fromkeys(MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_THOUSANDS = re.compile(r"\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*")
_MARKS = {".": "point", ",": "comma"}


class Numbers:
    """Reads one file's numbers. They share a decimal mark, which some cell must prove."""

    def __init__(self, *, doubt_points: bool = False) -> None:
        self._seen: dict[str, str] = {}
        self._proved = set() if doubt_points else {"."}

    def parse(self, cells: Cells, place: Place) -> Array:
        """As float64, with NaN for a missing value."""
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        joined = "".join(cells)
        try:
            if "_" in joined:  # Python would read 1_000.
                raise ValueError
            values = np.array(cells, np.float64)
        except ValueError:
            known = {cell: number(cell) for cell in set(cells)}
            if None in known.values():
                row = next(row for row, cell in enumerate(cells) if known[cell] is None)
                raise InputError(
                    "wrong_type",
                    f"{place(row)} is {cells[row][:60]!r}, and a number is needed. Write numbers "
                    "without units or thousands separators, and leave missing ones empty.",
                ) from None
            values = np.array([known[cell] for cell in cells], np.float64)
        for mark in _MARKS:
            if mark in joined:
                self._note(mark, cells, place)
        return values

    def finish(self) -> None:
        """Call after the last cell: until then a later one could still settle the mark."""
        for mark in self._seen.keys() - self._proved:
            raise InputError(
                "ambiguous_number",
                f"{self._seen[mark]}, where the {_MARKS[mark]} could mark decimals or thousands, "
                "and no other cell settles it. Save the file with commas between columns, "
                "decimal points, and no thousands separators.",
            )

    def _note(self, mark: str, cells: Sequence[str], place: Place) -> None:
        if mark not in self._seen:
            row = next(row for row, cell in enumerate(cells) if mark in cell)
            self._seen[mark] = f"{place(row)} is {cells[row].strip()!r}"
        if len(self._seen) > 1:
            raise InputError(
                "ambiguous_number",
                f"{self._seen[',']}, but {self._seen['.'].replace('Row', 'row', 1)}. "
                "Use one decimal mark throughout, and no thousands separators.",
            )
        marked = (cell for cell in cells if mark in cell)
        if mark not in self._proved and not all(map(_THOUSANDS.fullmatch, marked)):
            self._proved.add(mark)


def number(cell: str) -> float | None:
    """With either decimal mark. NaN for a missing value, and None for what is not a number."""
    cell = cell.strip().lower()
    if cell in _WORDS:
        return _WORDS[cell]
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
