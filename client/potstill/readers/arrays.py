"""NumPy's `.npy` and `.npz`, mapped from disk rather than loaded."""

import os
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from potstill.errors import InputError
from potstill.readers import archives
from potstill.readers.data_file import Array, DataFile
from potstill.readers.formats import damaged, identify, listed

_USUAL_NAMES = {"x", "data", "inputs", "input", "features", "rows", "images"}
_SCIPY_SPARSE = {"data", "format", "shape"}


def read(file: DataFile) -> tuple[Array, Array | None]:
    """The rows, and the labels if the options name any."""
    kind = identify(file.path)
    if kind not in ("npy", "npz"):
        pickled = kind in ("pickle", "torch", "old_torch", "torch_code", "torch_script")
        what = "a pickle, which could run code when loaded" if pickled else "not a NumPy file"
        raise InputError(
            "unsupported_data", f"This is {what}. Save the rows with `numpy.save` or `numpy.savez`."
        )
    for option in ("label_folders", "encoding"):
        if getattr(file.options, option):
            raise InputError("inapplicable", f"`{option}` does not apply to a NumPy file.", option)
    if kind == "npz":
        return _from_npz(file)
    for option in ("input", "label"):
        if getattr(file.options, option) is not None:
            message = "A `.npy` file holds one unnamed array. Use `numpy.savez` to name several."
            raise InputError("unknown_array", message, option)
    return _map(file.path), None


def named(file: DataFile, name: str) -> Array:
    """One array of an `.npz` file."""
    if identify(file.path) != "npz":
        raise InputError("unknown_array", "Only an `.npz` file holds named arrays.")
    with archives.open_zip(file.path, file.limits) as archive:
        return _member(archive, file, name, "slice")


def _member(archive: ZipFile, file: DataFile, name: object, option: str) -> Array:
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    if name not in names:
        message = f"There is no array {name!r}. The file holds: {listed(names)}."
        raise InputError("unknown_array", message, option)
    return _map(archives.extract(archive, f"{name}.npy", file.scratch / f"{option}.npy"))


def _from_npz(file: DataFile) -> tuple[Array, Array | None]:
    with archives.open_zip(file.path, file.limits) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if _SCIPY_SPARSE.issubset(names):
            message = "This is a SciPy sparse matrix. Save `matrix.toarray()` with `numpy.save`."
            raise InputError("unsupported_data", message)
        label = file.options.label
        labels = None if label is None else _member(archive, file, label, "label")
        others = [name for name in names if name != file.options.slice]
        rows = _member(archive, file, file.options.input or _rows_among(others, label), "input")
    if labels is not None and labels.shape[:1] != rows.shape[:1]:
        message = f"The labels have shape {labels.shape} and the rows {rows.shape}."
        raise InputError("label_count", f"{message} Give one label for each row.", "label")
    return rows, labels


def _rows_among(names: list[str], label: str | None) -> str:
    others = [name for name in names if name != label]
    likely = [name for name in others if name.lower() in _USUAL_NAMES] or others
    if not likely:
        raise InputError("no_rows", "The file holds no array of rows.")
    if len(likely) > 1:
        message = f"The file holds several arrays: {listed(names)}. Name the rows in `input`."
        raise InputError("ambiguous_array", message, "input")
    return likely[0]


def _map(path: Path) -> Array:
    with path.open("rb") as file:
        try:
            array = _next_array(file)
        except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError) as error:
            raise damaged("NumPy file", error) from error
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            raise InputError(
                "unsupported_data",
                "The file holds several arrays, saved one after another. "
                "Join them with `numpy.concatenate` and save once.",
            )
    return array


def _next_array(file: BinaryIO) -> Array:
    """Not `open_memmap`, which kills the process on a negative count of empty items."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            "unsupported_data",
            "The array holds pickled Python objects, which could run code when loaded. "
            "Convert it with `.astype(float)` or `.astype(str)` before saving.",
        )
    start, size = file.tell(), prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or not dtype.itemsize or start + size > file.seek(0, os.SEEK_END):
        raise ValueError(f"it does not hold {dtype} values with shape {shape}")
    array = np.memmap(file, dtype, "r", start, shape, "F" if fortran_order else "C")
    file.seek(start + size)
    return np.asarray(array)
