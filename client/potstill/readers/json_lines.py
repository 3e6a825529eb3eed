"""One JSON object a line."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from potstill.errors import InputError
from potstill.readers import lines
from potstill.readers.data_file import DataFile
from potstill.readers.table import BLOCK_CELLS, Block, Table, cell_text

_MAX_BLOCK_ROWS = 4096
_MAX_KEYS = 1_000_000
# Numbers stay as they are written, like every other cell.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


def read(file: DataFile) -> Table:
    # A writer may leave out a missing value's key, so any line can be the first to name a column.
    keys: dict[str, Any] = {}
    for _, record in records(file):
        keys.update(record)
        if len(keys) > _MAX_KEYS:
            raise InputError("over_limit", f"The lines have over {_MAX_KEYS:,} different keys.")
    names = list(keys)

    def blocks(positions: list[int]) -> Iterator[Block]:
        remaining, first_row = records(file), 0
        size = max(1, min(_MAX_BLOCK_ROWS, BLOCK_CELLS // len(names)))
        while part := list(islice(remaining, size)):
            yield Block(
                [[cell_text(record.get(names[at])) for _, record in part] for at in positions],
                first_row,
                [line for line, _ in part],
            )
            first_row += len(part)

    return Table(names, blocks)


def records(file: DataFile) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(lines.read(file), 1):
        if text.isspace():
            continue
        try:
            record = _DECODER.decode(text)
            if "\\ud" in text.lower():  # JSON can spell half a character, which no text holds.
                json.dumps(record, ensure_ascii=False).encode()
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                "unreadable_file",
                f"Line {line} is not a valid JSON object. Write one object on each line, as "
                '`to_json(orient="records", lines=True)` does.',
            )
        yield line, record
