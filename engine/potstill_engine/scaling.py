"""Turns stored pixels into a model's input on its device, so that only bytes travel there."""

import torch
from torch import Tensor

from potstill.inputs import ImageInput


class Scaler:
    """What `ImageInput.feed` does, in torch."""

    def __init__(self, model_input: ImageInput, device: str) -> None:
        self._input = model_input
        self._gain, self._offset = (
            torch.from_numpy(factor).to(device) for factor in model_input.scaling.factors()
        )

    def __call__(self, pixels: Tensor) -> Tensor:
        values = pixels.float().mul_(self._gain).add_(self._offset)
        values = values.permute(0, 3, 1, 2) if self._input.layout == "NCHW" else values
        return values.to(getattr(torch, self._input.dtype))
