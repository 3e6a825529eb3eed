"""Applies `teacher.preprocess` to what a teacher says about its input."""

import numpy as np

from potstill.errors import InputError
from potstill.inputs import ArrayInput, ImageInput, Input
from potstill.inputs.pixels import PixelScaling, is_image
from potstill.spec import Preprocess


def applied(model_input: Input, options: Preprocess | None) -> Input:
    if isinstance(model_input, ArrayInput) and is_image(model_input.shape):
        # A model that takes bytes does its own scaling, so there is nothing to guess.
        if options is None and model_input.dtype == "uint8" and None not in model_input.shape:
            options = Preprocess()
        return model_input if options is None else _as_image(model_input, options)
    if options is None:
        return model_input
    if isinstance(model_input, ImageInput):
        return _changed(model_input, options)
    if not isinstance(model_input, ArrayInput) or options.size:
        raise _refused("It applies only to a teacher that takes images")
    scaling = _checked(PixelScaling().overridden(options), channels=1)
    return model_input.model_copy(update={"scaling": scaling})


def _as_image(array: ArrayInput, options: Preprocess) -> ImageInput:
    first = array.shape[0] in (1, 3)
    channels, sides = (
        (array.shape[0], array.shape[1:]) if first else (array.shape[2], array.shape[:2])
    )
    size = _size(options) or sides
    if None in size:
        raise _refused("The model takes images of any size, so give `size`")
    if any(side not in (None, given) for side, given in zip(sides, size, strict=True)):
        raise _refused(f"The model takes images of {sides[0]} by {sides[1]} pixels")
    own = PixelScaling(scale=1) if array.dtype == "uint8" else PixelScaling()
    return ImageInput.model_validate(
        {
            "name": array.name,
            "dtype": array.dtype,
            "layout": "NCHW" if first else "NHWC",
            "channels": channels,
            "size": size,
            "resize": size[0] if size[0] == size[1] else size,
            "scaling": _checked(own.overridden(options), channels or 1),
        }
    )


def _changed(image: ImageInput, options: Preprocess) -> ImageInput:
    changes: dict[str, object] = {
        "scaling": _checked(image.scaling.overridden(options), image.channels)
    }
    if (size := _size(options)) and tuple(size) != image.size:
        changes |= {"size": tuple(size), "resize": size[0] if size[0] == size[1] else tuple(size)}
    return image.model_copy(update=changes)


def _size(options: Preprocess) -> list[int] | None:
    return None if options.size is None else np.broadcast_to(options.size, 2).tolist()


def _checked(scaling: PixelScaling, channels: int) -> PixelScaling:
    if {len(scaling.mean), len(scaling.std)} - {1, channels}:
        raise _refused(f"Give `mean` and `std` for {channels} channel(s)")
    return scaling


def _refused(reason: str) -> InputError:
    return InputError(
        "wrong_preprocess", f"`teacher.preprocess` does not fit. {reason}.", "preprocess"
    )
