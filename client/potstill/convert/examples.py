"""The rows that a conversion is checked on."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas

from potstill.convert.check import refusing
from potstill.errors import InputError, blame
from potstill.readers import arrays
from potstill.readers.data_file import Array, DataFile
from potstill.readers.formats import identify

MAX_ROWS = 1000
MADE_UP_ROWS = 200


def read(path: Path) -> Any:
    """The first rows of a file: an array, or a DataFrame. A CSV file's cells stay text."""
    with blame("example", path.name), TemporaryDirectory(prefix="potstill-") as scratch:
        if identify(path) != "other":
            return np.array(np.atleast_1d(arrays.read(DataFile(path, Path(scratch)))[0])[:MAX_ROWS])
        with refusing("This is not a readable CSV, Parquet or NumPy file"):
            if path.suffix.lower() == ".parquet":
                return pandas.read_parquet(path).head(MAX_ROWS)
            return pandas.read_csv(path, dtype=str, keep_default_na=False, nrows=MAX_ROWS)


def first_rows(example: Any) -> Any:
    if not len(example):
        raise InputError("no_rows", "The example holds no rows.")
    return example[:MAX_ROWS]


def made_up(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal((MADE_UP_ROWS, *shape))


def numbers(column: Any) -> Array:
    """A pandas Series as float64, with NaN for an empty cell."""
    try:
        blank = column.isna() | column.isin(["", "NA", "N/A", "null"])
        cells = column.astype(object).mask(blank).replace({"True": 1, "False": 0})
        return np.asarray(cells, np.float64)
    except (TypeError, ValueError) as error:
        message = f"The model takes numbers in the example's column {column.name!r}: {error}."
        raise InputError("wrong_type", message) from error


def as_array(example: Any) -> Array:
    if isinstance(example, pandas.DataFrame):
        return np.stack([numbers(column) for _, column in example.items()], axis=1)
    return np.asarray(example)
