"""Image classifiers from timm, torchvision and transformers."""

import numpy as np
import torch
from torch import Tensor, nn

from potstill.inputs import ImageInput
from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.pretrained.image_model import ImageModel
from potstill_engine.rows import pieces
from potstill_engine.scaling import Scaler
from potstill_engine.teachers.module import ModuleTeacher


class ImageTeacher(ModuleTeacher):
    input: ImageInput
    sample_rows = 24

    def __init__(self, loaded: ImageModel, job: Job) -> None:
        module = loaded.model.to(memory_format=torch.channels_last)
        super().__init__(module, job)
        self.loaded = loaded
        self.input = loaded.input
        self.class_names = loaded.class_names
        self.multi_label = loaded.multi_label

    def _run(self, rows: Array, *, fast: bool) -> Array:
        scaled = Scaler(self.input, self.device)
        batches = pieces(rows, self._scale * self.input.batch_rows())
        feeds = ({self.input.name: scaled(torch.from_numpy(x).to(self.device))} for x in batches)
        return np.concatenate([self._outputs(feed, fast=fast) for feed in feeds])

    def call(self, module: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        (images,) = inputs.values()
        logits: Tensor = module(images.contiguous(memory_format=torch.channels_last))
        return logits
