"""One image a row, held as bytes of shape (height, width, channels) at the model's size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import PositiveInt

from potstill.errors import InputError
from potstill.inputs.base import ModelInput
from potstill.inputs.pixels import PixelScaling
from potstill.readers import arrays, images
from potstill.readers.data_file import Array, Chunk, DataFile
from potstill.readers.formats import identify
from potstill.spec import Side

Interpolation = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]

_CHUNK_FILES = 64
_BATCH_PIXELS = 1 << 19


class ImageInput(ModelInput):
    kind: Literal["image"] = "image"
    name: str = "pixel_values"
    dtype: str = "float32"
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    channels: Literal[1, 3] = 3
    size: tuple[Side, Side]
    """The model's height and width, cut from the centre of the resized image."""
    resize: PositiveInt | tuple[PositiveInt, PositiveInt]
    """The length that the shorter side is given first, or both height and width."""
    interpolation: Interpolation = "bilinear"
    scaling: PixelScaling = PixelScaling()

    def read(self, file: DataFile) -> Iterator[Chunk]:
        in_arrays = file.path.is_file() and identify(file.path) in ("npy", "npz")
        return self._read_arrays(file) if in_arrays else self._read_files(file)

    def take(self, rows: Any) -> Array:
        """From a list of Pillow images, or an array of pixels."""
        if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Image.Image):
            return np.stack([self._fitted(images.plain(image)) for image in rows])
        pixels = _as_bytes(_channels_last(np.asarray(rows)))
        if pixels.shape[1:] == (*self.size, self.channels) and self._keeps_its_size():
            return np.ascontiguousarray(pixels)
        pictures = (Image.fromarray(row[..., 0] if row.shape[2] == 1 else row) for row in pixels)
        return np.stack([self._fitted(images.plain(picture)) for picture in pictures])

    def feed(self, rows: Array) -> dict[str, Array]:
        gain, offset = self.scaling.factors()
        values = rows * gain + offset
        values = values.transpose(0, 3, 1, 2) if self.layout == "NCHW" else values
        return {self.name: np.ascontiguousarray(values, self.dtype)}

    def batch_rows(self) -> int:
        return max(1, _BATCH_PIXELS // (self.size[0] * self.size[1]))

    def _read_arrays(self, file: DataFile) -> Iterator[Chunk]:
        rows, labels = arrays.read(file)
        rows, size = _channels_last(rows), 8 * self.batch_rows()
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            yield Chunk(self.take(rows[part]), None if labels is None else labels[part])

    def _read_files(self, file: DataFile) -> Iterator[Chunk]:
        for option in ("input", "label"):
            if getattr(file.options, option):
                message = "Image files have no columns. For labels, set `label_folders`."
                raise InputError("inapplicable", message, option)

        def decoded(entry: tuple[PurePosixPath, bytes]) -> Array | None:
            side = int(np.max(self.resize))
            image = images.decode(str(entry[0]), entry[1], side, file.limits)
            return None if image is None else self._fitted(image)

        entries, found = images.files(file), False
        with ThreadPoolExecutor(file.threads) as pool:
            while some := list(islice(entries, _CHUNK_FILES)):
                results = list(
                    zip((name for name, _ in some), pool.map(decoded, some), strict=True)
                )
                names = [name for name, row in results if row is not None]
                rows = [row for _, row in results if row is not None]
                folders = np.array([name.parent.name for name in names], str)
                found = found or bool(rows)
                yield Chunk(
                    np.array(rows, np.uint8).reshape(-1, *self.size, self.channels),
                    folders if file.options.label_folders else None,
                    names=list(map(str, names)),
                    unreadable=tuple(str(name) for name, row in results if row is None),
                )
        if not found:
            message = "No image could be read. Send a zip or tar of JPEG, PNG or WebP files"
            raise InputError("no_rows", f"{message}, or an array of pixels.")

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if isinstance(self.resize, tuple):
            return self.resize
        shorter = min(height, width)
        return self.resize * height // shorter, self.resize * width // shorter

    def _keeps_its_size(self) -> bool:
        return self._resized(*self.size) == self.size

    def _fitted(self, image: Image.Image) -> Array:
        """Resized and cut in one step, so that a long thin image costs no more than another."""
        resized = np.maximum(self._resized(image.height, image.width), self.size)
        start = np.round((resized - self.size) / 2)
        shrink = np.array([image.height, image.width]) / resized
        top, left = start * shrink
        bottom, right = np.minimum((start + self.size) * shrink, (image.height, image.width))
        image = image.resize(
            self.size[::-1],
            Image.Resampling[self.interpolation.upper()],
            (left, top, right, bottom),
        )
        pixels = np.asarray(image.convert("L" if self.channels == 1 else "RGB"))
        return pixels.reshape(*self.size, self.channels)


def _channels_last(rows: Array) -> Array:
    if rows.ndim == 3 and rows.size and rows.shape[2] > 4:
        return rows[..., None]
    if rows.ndim == 4 and rows.size and rows.shape[3] in (1, 3, 4):
        return rows
    if rows.ndim == 4 and rows.size and rows.shape[1] in (1, 3, 4):
        return rows.transpose(0, 2, 3, 1)
    raise InputError(
        "wrong_shape",
        f"The array has shape {rows.shape}. Give images as (rows, height, width), with an axis of "
        "1 or 3 channels before or after the last two.",
    )


def _as_bytes(rows: Array) -> Array:
    if rows.dtype == np.uint8:
        return rows
    if rows.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            whole = rows.astype(np.uint8)
        # Floats that are all 0 or 1 are far more likely scaled than nearly black.
        if (whole == rows).all() and (rows.dtype.kind != "f" or whole.max() != 1):
            return whole
    raise InputError(
        "wrong_type",
        "The array does not hold whole pixels from 0 to 255. Save it as uint8, unscaled: the "
        "model's own scaling is applied for you.",
    )
