"""Gives the members of an ensemble the same rows, each in the form that it takes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from potstill.errors import InputError
from potstill.inputs import ArrayInput, ImageInput, Input, TableInput, TextInput
from potstill.inputs.table import Feature
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.readers.table import matches

Adapter = Callable[[Array], Array]


def choose(inputs: Sequence[Input]) -> Input:
    """The one that says most about the data. Rows are read as it, and the student takes it."""

    def detail(taken: Input) -> tuple[int, ...]:
        if isinstance(taken, ImageInput):
            return 0, taken.size[0] * taken.size[1]
        if isinstance(taken, TextInput):
            return 0, taken.max_tokens
        return bool(taken.columns), isinstance(taken, TableInput), bool(taken.width)

    return max(inputs, key=detail)


def adapter(common: Input, own: Input) -> Adapter:
    """Turns rows of `common` into rows of `own`. Refuses a member that takes other data."""
    match common, own:
        case (TextInput(), TextInput()):
            return lambda rows: rows
        case (ImageInput(), ImageInput()) if common.channels == own.channels:
            return lambda rows: _resized(rows, own.size)
        case (ArrayInput() | TableInput(), ArrayInput() | TableInput()):
            return (lambda rows: rows) if own is common else _columnar(common, own)
    raise _differs(f"It takes {_described(own)}, and another member {_described(common)}.")


def _columnar(common: ArrayInput | TableInput, own: ArrayInput | TableInput) -> Adapter:
    if common.width != own.width or getattr(common, "scaling", None) != getattr(
        own, "scaling", None
    ):
        raise _differs(f"It takes {_described(own)}, and another member {_described(common)}.")
    if isinstance(common, ArrayInput) and isinstance(own, ArrayInput):
        if len(common.shape) == len(own.shape) and common.shape != own.shape:
            raise _differs(f"Its rows have shape {own.shape}, and another member's {common.shape}.")
        if not own.width:
            return lambda rows: rows.astype(own.dtype)
    order = list(range(own.width or 0))
    if own.columns and common.columns:
        found = matches(own.columns, common.columns)
        if absent := [name for name, at in zip(own.columns, found, strict=True) if len(at) != 1]:
            raise _differs(f"It takes the columns {listed(absent)}, which another member does not.")
        order = [at[0] for at in found]
    theirs, codes = _features(common), {}
    for column, (at, feature) in enumerate(zip(order, _features(own), strict=True)):
        if set(feature.categories) != set(theirs[at].categories):
            name = common.columns[at] if common.columns else at
            raise _differs(f"For column {name!r} it knows other categories than another member.")
        # The rows must suit every member.
        theirs[at].takes_missing &= feature.takes_missing
        theirs[at].takes_unknown &= feature.takes_unknown or not (
            theirs[at].categories or theirs[at].codes
        )
        if feature.categories:
            codes[column] = np.array(
                [*map(feature.position, theirs[at].categories), len(feature.categories)]
            )

    def adapt(rows: Array) -> Array:
        values = rows.reshape(len(rows), -1).take(order, axis=1)
        for column, positions in codes.items():
            values[:, column] = positions[values[:, column].astype(np.intp)]
        if isinstance(own, TableInput):
            return values.astype(own.row_dtype)
        return values.astype(own.dtype).reshape(len(rows), *(size or 1 for size in own.shape))

    return adapt


def _features(taken: ArrayInput | TableInput) -> list[Feature]:
    if isinstance(taken, TableInput):
        return taken.features
    return [Feature(dtype=taken.dtype)] * (taken.width or 0)


def _resized(pixels: Array, size: tuple[int, int]) -> Array:
    if pixels.shape[1:3] == size:
        return pixels
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    resized = functional.interpolate(images, size, mode="bilinear", antialias=True)
    return np.asarray(resized.permute(0, 2, 3, 1))


def _described(taken: Input) -> str:
    if isinstance(taken, ImageInput):
        return "grey images" if taken.channels == 1 else "colour images"
    if isinstance(taken, TextInput):
        return "text"
    scaling = getattr(taken, "scaling", None)
    return f"{taken.width or 'any number of'} values" + (f" scaled by {scaling}" if scaling else "")


def _differs(message: str) -> InputError:
    return InputError("members_differ", f"{message} All members must take the same data.")
