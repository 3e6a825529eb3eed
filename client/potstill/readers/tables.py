"""Opens a file as a table, whichever format it is in."""

from collections.abc import Sequence
from typing import Literal

from potstill.errors import InputError
from potstill.readers import columnar, delimited, json_lines, lines, workbooks, wrappers
from potstill.readers.data_file import DataFile
from potstill.readers.formats import identify
from potstill.readers.table import Table

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def format_of(file: DataFile) -> Literal["parquet", "xlsx", "json", "text"]:
    """Of a file that has been unwrapped."""
    if wrappers.is_workbook(file):
        return "xlsx"
    if wrappers.starts_with(file.path, b"PAR1\x15"):
        return "parquet"
    if identify(file.path) != "other" or wrappers.starts_with(file.path, _OLD_EXCEL):
        raise InputError(
            "unsupported_data",
            "This is not a table or a text file. Save it as CSV, TSV, Parquet, JSON Lines or xlsx "
            "(without a password).",
        )
    start = "".join(lines.first(file)[:80].split())
    is_json = start.startswith(('{"', '[{"')) or start in ("{", "[", "[{")
    return "json" if is_json else "text"


def read(file: DataFile, wanted: Sequence[str]) -> Table:
    """`file` has been unwrapped. The names that are `wanted` help to find its header."""
    match format_of(file):
        case "parquet":
            return columnar.read_parquet(file)
        case "xlsx":
            return workbooks.read(file, wanted)
        case "json":
            return json_lines.read(file)
        case "text":
            return delimited.read(file, wanted)
