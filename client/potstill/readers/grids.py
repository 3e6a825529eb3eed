"""Finds the table in rows of text, as a CSV file or a sheet holds them: titles, gaps and all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median_high

from potstill.errors import InputError
from potstill.readers.numbers import number
from potstill.readers.table import BLOCK_CELLS, BLOCK_CHARACTERS, Block, Table, matches

Records = Callable[[], Iterator[tuple[int, list[str]]]]
"""Reads each row's line number and cells, from the top."""

_SAMPLE_ROWS = 50


class Grid:
    """One way to read a file, and how well it fits the columns that are `wanted`."""

    def __init__(self, records: Records, wanted: Sequence[str]) -> None:
        self._records = records
        sample: list[tuple[int, list[str]]] = []
        broken = True
        with suppress(InputError):  # Raised again if this way is chosen.
            for record in islice((each for each in records() if _extent(each[1])), _SAMPLE_ROWS):
                sample.append(record)
            broken = False
        self.is_empty = not sample
        self.found, at = _header([cells for _, cells in sample], wanted) if sample else (0, 0)
        line, cells = sample[at] if sample else (0, [])
        self._has_header = bool(self.found) or _are_names(cells)
        self._start = line + self._has_header
        below = [cells for _, cells in sample[at:]]
        self._width = _extent(cells) if self._has_header else max(map(_extent, below), default=0)
        names = [cell.strip() for cell in cells[: self._width]]
        self._names = names if self._has_header else [str(at) for at in range(self._width)]
        fitting = sum(_extent(row) <= self._width <= len(row) for row in below)
        regular = fitting > len(below) / 2
        # With one column, only the odd row or a separator at its end tells two readings apart.
        detail = () if self._width > 1 else (not broken, fitting, len(cells))
        self.fit = (self.found, regular, self._width > 1, detail)

    def table(self, *, semicolons: bool = False) -> Table:
        if self.is_empty:
            next((cells for _, cells in self._records() if _extent(cells)), None)
            raise InputError("no_rows", "The file holds no rows.")
        return Table(self._names, self._blocks, semicolons)

    def _blocks(self, positions: list[int]) -> Iterator[Block]:
        records, first_row = self._records(), 0
        while True:
            lines, rows = self._next_rows(records, first_row)
            if not rows:
                return
            columns = list(zip(*rows, strict=False))
            yield Block([columns[at] for at in positions], first_row, lines)
            first_row += len(rows)

    def _next_rows(
        self, records: Iterator[tuple[int, list[str]]], first_row: int
    ) -> tuple[list[int], list[list[str]]]:
        lines: list[int] = []
        rows: list[list[str]] = []
        width, characters = self._width, 0
        most = max(1, BLOCK_CELLS // width)
        for line, cells in records:
            joined = "".join(cells)
            # In a table of one column, `""` is how writers tell an empty cell from a blank line.
            if line < self._start or not (joined.strip() or (width == 1 and cells == [""])):
                continue
            if len(cells) != width and not _extent(cells) <= width <= len(cells):
                raise InputError(
                    "ragged_row",
                    f"Row {first_row + len(rows)} (counting from 0; line {line}) has "
                    f"{min(len(cells), max(width, _extent(cells)))} cells, and the table has "
                    f"{width} columns. Name every column, and quote cells that hold a separator.",
                )
            lines.append(line)
            rows.append(cells)
            characters += len(joined)
            if len(rows) == most or characters > BLOCK_CHARACTERS:
                break
        return lines, rows


def _header(rows: list[list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """How many wanted names the header holds, and which row it is."""
    usual = median_high(map(_extent, rows))
    # A title is narrower than the table under it.
    first = next(at for at, cells in enumerate(rows) if 2 * _extent(cells) > usual)
    best = (0, first)
    for at, cells in enumerate(rows):
        found = sum(map(bool, matches(wanted, cells)))
        # A title, or a cell of data, may happen to spell one name.
        under_titles = at >= first and all(_extent(above) < _extent(cells) for above in rows[:at])
        if found > best[0] and (found > 1 or under_titles):
            best = (found, at)
        if best[0] == len(wanted):
            break
    return best


def _are_names(cells: list[str]) -> bool:
    """Anything but a row of numbers, unless they are the 0, 1, 2 that pandas makes up."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    counted = len(filled) > 1 and filled == [str(at) for at in range(len(filled))]
    return counted or any(number(cell) is None for cell in filled)


def _extent(cells: list[str]) -> int:
    """The number of cells, without the blank ones at the end."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count
