"""Pixels from 0 to 255, and the scaling that a model wants of them."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.spec import Preprocess

# Counts and small codes are also whole numbers, but rarely this large in a byte or an image.
_BRIGHT = 127


class PixelScaling(BaseModel):
    """(pixel × scale − mean) / std, with one mean and std or one for each channel."""

    scale: float = 1 / 255
    mean: list[float] = [0]
    std: list[float] = [1]

    def overridden(self, options: Preprocess) -> Self:
        scale = options.scale or self.scale
        return type(self)(
            scale=1 / scale if scale > 1 else scale,
            mean=self.mean if options.mean is None else np.ravel(options.mean).tolist(),
            std=self.std if options.std is None else np.ravel(options.std).tolist(),
        )

    def factors(self) -> tuple[Array, Array]:
        """The same as a gain and then an offset."""
        mean, std = np.array(self.mean), np.array(self.std)
        return (self.scale / std).astype(np.float32), (-mean / std).astype(np.float32)


def is_image(shape: list[int | None]) -> bool:
    """Whether a row of this shape is a grey or colour picture, with channels first or last."""
    if len(shape) != 3:
        return False
    sides = shape[1:] if shape[0] in (1, 3) else shape[:2] if shape[2] in (1, 3) else [0]
    return all(side is None or side >= 8 for side in sides)


def refuse_unscaled(rows: Array, shape: list[int | None]) -> None:
    """A model that takes floats may want pixels scaled or not, and a wrong guess fails silently."""
    if not (rows.dtype == np.uint8 or is_image(shape)):
        return
    if rows.min() >= 0 and _BRIGHT < rows.max() <= 255 and (rows == rows.round()).all():
        raise InputError(
            "unscaled_pixels",
            "The rows look like pixels from 0 to 255, and the model takes floats. Scale them as "
            'its training data was, or say how in `teacher.preprocess`: {"scale": 255} divides '
            'by 255, and {"scale": 1} leaves them as they are.',
        )
