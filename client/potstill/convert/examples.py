"""The rows that a conversion is checked on: a data file, a DataFrame or an array."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas

from potstill.errors import InputError, blame
from potstill.readers import arrays, tables, wrappers
from potstill.readers.data_file import Array, DataFile
from potstill.readers.formats import identify
from potstill.readers.numbers import Numbers
from potstill.readers.table import as_text

_MAX_ROWS = 1000
_MADE_UP_ROWS = 200


def load(example: Any, wanted: Sequence[str] = (), texts: Collection[int] = ()) -> Any:
    """The first rows of `example`. Of a table's file, the `wanted` columns, or else all.

    The columns at the positions `texts` stay text, and the others must hold numbers.
    """
    if isinstance(example, str | os.PathLike):
        path = Path(example)
        with blame("example", path.name), TemporaryDirectory(prefix="potstill-") as scratch:
            example = _read(DataFile(path, Path(scratch), filename=path.name), wanted, texts)
    if not len(example):
        raise InputError("no_rows", "The example holds no rows.")
    return example[:_MAX_ROWS]


def made_up(*shape: int, rows: int = _MADE_UP_ROWS) -> Array:
    return np.random.default_rng(0).standard_normal((rows, *shape))


def as_numbers(rows: Any) -> Array:
    try:
        return np.asarray(np.where(pandas.isna(rows), np.nan, rows), np.float64)
    except (TypeError, ValueError) as error:
        message = f"The example holds something else where the model takes numbers: {error}."
        raise InputError("wrong_type", message) from error


def _read(file: DataFile, wanted: Sequence[str], texts: Collection[int]) -> Any:
    file = wrappers.unwrap(file)
    if identify(file.path) in ("npy", "npz"):
        return np.array(np.atleast_1d(arrays.read(file)[0])[:_MAX_ROWS])
    table = tables.read(file, wanted)
    positions = table.find(wanted) if wanted else table.data_columns(None)
    names = wanted or [table.names[at] for at in positions]
    block = next(table.blocks(positions))
    numbers = Numbers(doubt_points=table.semicolons)
    columns = [
        as_text(cells) if at in texts else numbers.parse(cells, partial(block.place, column=name))
        for at, (name, cells) in enumerate(zip(names, block.columns, strict=True))
    ]
    numbers.finish()
    return pandas.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
