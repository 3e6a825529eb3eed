"""Texts, from a column of a table or from a file with one on each line."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from potstill.errors import InputError
from potstill.readers import lines, tables, wrappers
from potstill.readers.data_file import Chunk, DataFile
from potstill.readers.formats import listed
from potstill.readers.numbers import number
from potstill.readers.table import Table, as_text, labels, matches

USUAL_NAMES = ("text", "sentence", "review", "comment", "content", "message", "tweet", "document")
_CHUNK_ROWS = 4096


def read(file: DataFile) -> Iterator[Chunk]:
    """Rows are an object array of `str`, with one column, or two for pairs."""
    file = wrappers.unwrap(file)
    return _from_lines(file) if is_lines(file) else _from_table(file)


def is_lines(file: DataFile) -> bool:
    if tables.format_of(file) != "text" or file.options.input or file.options.label:
        return False
    suffix, first = lines.suffix(file), lines.first(file)
    if suffix in (".csv", ".tsv"):
        return False
    # Spreadsheets save tab-separated tables as .txt, where a comma is only text.
    cells = first.split("\t") if suffix == ".txt" else first.replace("\t", ",").split(",")
    is_header = any(matches(USUAL_NAMES, [cell.strip('"') for cell in cells]))
    return not is_header or (suffix == ".txt" and len(cells) == 1)


def _from_lines(file: DataFile) -> Iterator[Chunk]:
    if not lines.first(file):
        raise InputError("no_rows", "The file holds only blank lines.")
    texts = filter(None, map(str.strip, lines.read(file)))
    while part := list(islice(texts, _CHUNK_ROWS)):
        yield Chunk(np.array(part, object)[:, None])


def _from_table(file: DataFile) -> Iterator[Chunk]:
    given, label = file.options.input, file.options.label
    names = [given] if isinstance(given, str) else list(given or ())
    table = tables.read(file, [*(names or USUAL_NAMES), *filter(None, [label])])
    positions = table.find(names, "input") if names else [_text_column(table, label)]
    for block in table.blocks(positions + table.find([label] if label else [], "label")):
        rows = np.empty((len(block), len(positions)), object)
        for column, cells in enumerate(block.columns[: len(positions)]):
            rows[:, column] = [cell.strip() for cell in as_text(cells)]
        for row, column in np.argwhere(rows == "")[:1].tolist():
            place = block.place(row, table.names[positions[column]])
            raise InputError("missing_value", f"{place} is empty. Fill in or drop such rows.")
        yield Chunk(rows, labels(block.columns[-1]) if label else None)


def _text_column(table: Table, label: str | None) -> int:
    others = table.data_columns(label)
    usual = [at for found in matches(USUAL_NAMES, table.names) for at in found if at in others]
    if not usual and others:
        sample = next(table.blocks(others)).columns
        usual = [
            at
            for at, cells in zip(others, sample, strict=True)
            if any(number(cell) is None for cell in as_text(cells))
        ]
    if len(usual) != 1:
        fault = "Several columns hold" if usual else "No column holds"
        message = f"{fault} text. Set `input` to one of them, or to two for pairs"
        names = [table.names[at] for at in usual] or table.names
        raise InputError("ambiguous_column", f"{message}: {listed(names)}.", "input")
    name = table.names[usual[0]]
    if len(name.split()) > 3:
        raise InputError(
            "missing_column",
            f"The header, {name[:60]!r}, reads like a row. Add a header, or name the file .txt if "
            "each line is one text. If it is the header, give it as `input`.",
            "input",
        )
    return usual[0]
