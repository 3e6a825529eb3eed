"""The array or column whose values group a report's figures."""

import numpy as np

from potstill.errors import InputError
from potstill.readers import arrays, tables, wrappers
from potstill.readers.data_file import Array, DataFile
from potstill.readers.formats import identify
from potstill.readers.table import labels


def read(file: DataFile, name: str, rows: int) -> Array:
    """One value for each of the file's `rows` rows, as text."""
    file = wrappers.unwrap(file)
    try:
        if identify(file.path) in ("npy", "npz"):
            values = arrays.named(file, name)
        else:
            table = tables.read(file, [name])
            blocks = table.blocks(table.find([name]))
            values = np.concatenate([labels(block.columns[0]) for block in blocks])
    except InputError as error:
        raise InputError(error.code, error.message, "slice") from error
    if values.size != rows:
        message = f"{name!r} has {values.size:,} values. Give one for each of the {rows:,} rows."
        raise InputError("wrong_shape", message, "slice")
    return values.ravel().astype(str)
