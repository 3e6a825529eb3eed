"""Excel's xlsx."""

from collections.abc import Iterator, Sequence
from functools import partial

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from potstill.errors import InputError
from potstill.readers.data_file import DataFile
from potstill.readers.formats import damaged, listed
from potstill.readers.grids import Grid
from potstill.readers.table import Table, cell_text


def read(file: DataFile, wanted: Sequence[str]) -> Table:
    """The visible sheet that has the wanted columns."""
    try:
        with file.path.open("rb") as source, CalamineWorkbook.from_filelike(source) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except CalamineError as error:
        raise damaged("workbook", error) from error
    grids = {sheet.name: Grid(partial(_records, sheet), wanted) for sheet in sheets if sheet.start}
    if not grids:
        raise InputError("no_rows", "The workbook holds no rows.")
    most = max(grid.found for grid in grids.values())
    best = [name for name, grid in grids.items() if grid.found == most]
    if len(best) > 1:
        message = f"The rows could be on any of the sheets {listed(best)}. Keep or show only one."
        raise InputError("ambiguous_sheet", message)
    return grids[best[0]].table()


def _records(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    # Errors such as #DIV/0! are kept, or they would pass for missing values.
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for line, row in enumerate(rows, 1):
        cells = list(map(_text, row))
        yield line, cells if any(cells) else []


def _text(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell)
