"""CSV and its relatives."""

import csv
from collections.abc import Iterator, Sequence
from functools import partial

from potstill.errors import InputError
from potstill.readers import lines
from potstill.readers.data_file import DataFile
from potstill.readers.grids import Grid
from potstill.readers.table import Table

# In a tie the earlier wins: it is the less likely to be part of a cell.
_SEPARATORS = "\t;,|"


def read(file: DataFile, wanted: Sequence[str]) -> Table:
    csv.field_size_limit(lines.MAX_LINE)
    grids = {mark: Grid(partial(_records, file, mark), wanted) for mark in _SEPARATORS}
    separator = max(grids, key=lambda mark: grids[mark].fit)
    if separator == "\t" and "\t" in lines.first(file) and not _is_quoted(file):
        return Grid(partial(_records, file, "\t", quoted=False), wanted).table()
    return grids[separator].table(semicolons=separator == ";")


def _is_quoted(file: DataFile) -> bool:
    """Spreadsheets quote the cells of a TSV file. Many corpora do not: their quotes are text."""
    try:
        cells = (cell for _, row in _records(file, "\t") for cell in row)
        return not any("\n" in cell and "\t" in cell for cell in cells)
    except InputError:
        return False


def _records(
    file: DataFile, separator: str, *, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        lines.read(file),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,  # Otherwise one stray quote would swallow the rows after it.
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            "unreadable_file",
            f"The row that starts on line {line} has a quote that is out of place or never closed "
            f'({error}). Quote the whole cell, and write each " inside it twice.',
        ) from error
