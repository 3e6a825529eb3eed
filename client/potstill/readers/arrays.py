"""NumPy's `.npy` and `.npz`, mapped from disk rather than loaded."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from potstill.errors import InputError
from potstill.readers import archives
from potstill.readers.data_file import Array, DataFile
from potstill.readers.formats import damaged, identify

_USUAL_NAMES = {"x", "data", "inputs", "input", "features", "rows", "images"}


def read(file: DataFile) -> tuple[Array, Array | None]:
    """The rows, and the labels if the options name any."""
    kind = identify(file.path)
    if kind == "npz":
        return _from_npz(file)
    if kind != "npy":
        pickled = kind in ("pickle", "torch", "torch_code")
        what = "a pickle, which could run code when loaded" if pickled else "not a NumPy file"
        raise InputError(
            "unsupported_data", f"This is {what}. Save the rows with `numpy.save` or `numpy.savez`."
        )
    for option in ("input", "label"):
        if getattr(file.options, option) is not None:
            message = "A `.npy` file holds one unnamed array. Use `numpy.savez` to name several."
            raise InputError("unknown_array", message, option)
    return _map(file.path), None


def _from_npz(file: DataFile) -> tuple[Array, Array | None]:
    with archives.open_zip(file.path, file.limits) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]

        def member(name: str, option: str) -> Array:
            if name not in names:
                message = f"There is no array {name!r}. The file holds: {', '.join(names)}."
                raise InputError("unknown_array", message, option)
            return _map(archives.extract(archive, f"{name}.npy", file.scratch / f"{option}.npy"))

        label = file.options.label
        labels = None if label is None else member(label, "label")
        rows = member(file.options.input or _rows_among(names, label), "input")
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
        message = f"The file holds several arrays: {', '.join(names)}. Name the rows in `input`."
        raise InputError("ambiguous_array", message, "input")
    return likely[0]


def _map(path: Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        if "Python objects" in str(error):
            raise InputError(
                "unsupported_data",
                "The array holds pickled Python objects, which could run code when loaded. "
                "Convert it with `.astype(float)` or `.astype(str)` before saving.",
            ) from error
        raise damaged("NumPy file", error) from error
