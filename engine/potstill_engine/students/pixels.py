"""What students of images share: they take the very tensor that their teacher takes."""

import numpy as np
import torch
from torch import Tensor

from potstill.inputs import ArrayInput, ImageInput
from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.inputs.image import geometry
from potstill_engine.rows import Rows
from potstill_engine.scaling import Scaler
from potstill_engine.students.base import Brief, Encoded, Student

_SAMPLE_VALUES = 1 << 21


class PixelStudent(Student):
    gain: Tensor
    offset: Tensor

    def __init__(self, brief: Brief) -> None:
        super().__init__()
        assert isinstance(brief.teacher.input, ArrayInput | ImageInput)
        self.brief = brief
        self.input = brief.teacher.input
        self.channels, self.height, self.width, self.channels_last = geometry(self.input)

    def encode(self, rows: Array) -> Tensor:
        return torch.from_numpy(self.input.feed(rows)[self.input.name])

    def encoded(self, rows: Rows) -> Encoded:
        if isinstance(self.input, ImageInput):
            return _Pixels(rows, self.input)
        return super().encoded(rows)

    def scaled(self, images: Tensor) -> Tensor:
        """As NCHW floats, in the scale that the student's first layer wants."""
        images = images.permute(0, 3, 1, 2) if self.channels_last else images
        return torch.addcmul(self.offset, images.float(), self.gain)

    def scale_by(self, gain: Array, offset: Array) -> None:
        for name, values in (("gain", gain), ("offset", offset)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1))

    def standardise(self) -> None:
        """Scale each channel of the training images to mean 0 and deviation 1."""
        material = self.brief.material
        count = max(32, _SAMPLE_VALUES // (self.channels * self.height * self.width))
        images = self.encode(material.rows[material.split.train[:count]]).numpy()
        axes = (0, 1, 2) if self.channels_last else (0, 2, 3)
        deviation = images.std(axis=axes, dtype=np.float64)
        gain = 1 / np.where(deviation > 0, deviation, 1)
        self.scale_by(gain, -gain * images.mean(axis=axes, dtype=np.float64))


class _Pixels(Encoded):
    def __init__(self, rows: Rows, model_input: ImageInput) -> None:
        super().__init__(rows, torch.from_numpy)
        self._input = model_input

    def on(self, device: str) -> devices.Supply:
        pixels, scaled = super().on(device), Scaler(self._input, device)
        return lambda indices: scaled(pixels(indices))
