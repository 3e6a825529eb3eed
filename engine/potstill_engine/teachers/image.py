"""Image classifiers from timm, torchvision and transformers."""

import torch
from torch import Tensor, nn

from potstill_engine.job import Job
from potstill_engine.pretrained.image_model import ImageModel
from potstill_engine.teachers.module import ModuleTeacher


class ImageTeacher(ModuleTeacher):
    sample_rows = 24

    def __init__(self, loaded: ImageModel, job: Job) -> None:
        module = loaded.model.to(memory_format=torch.channels_last)
        super().__init__(module, job)
        self.input = loaded.input
        self.class_names = loaded.class_names
        self.multi_label = loaded.multi_label

    def call(self, module: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        (images,) = inputs.values()
        logits: Tensor = module(images.contiguous(memory_format=torch.channels_last))
        return logits
