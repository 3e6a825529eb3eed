"""An image teacher's own architecture, freshly initialised."""

from dataclasses import replace
from math import ceil

from torch import Tensor, nn

from potstill.spec import Effort, SameStudent
from potstill_engine.recipe import Recipe
from potstill_engine.students.base import Brief
from potstill_engine.students.pretrained_image import ImageStudent
from potstill_engine.teachers.image import ImageTeacher

_EPOCHS = {"quick": 2, "standard": 4, "thorough": 10}
_LEAST_STEPS = {"quick": 200, "standard": 1500, "thorough": 6000}
_BATCH_ROWS = 64


class SameImage(ImageStudent):
    def __init__(self, spec: SameStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher, ImageTeacher) and brief.teacher.input.kind == "image"
        loaded = brief.teacher.loaded
        super().__init__(
            brief, replace(loaded, model=loaded.fresh().eval(), input=brief.teacher.input)
        )
        self.spec = spec

    def start(self, brief: Brief) -> None:
        """Random layers give a head nothing to fit."""

    def train(self, mode: bool = True) -> SameImage:
        nn.Module.train(self, mode)
        return self

    def forward(self, images: Tensor) -> Tensor:
        # Batch normalisation has no statistics for one image that has shrunk to one pixel.
        return (
            super().forward(images.expand(2, -1, -1, -1))[:1]
            if self.training and len(images) == 1
            else super().forward(images)
        )

    def recipe(self, effort: Effort) -> Recipe:
        material = self.brief.material
        rows = len(material.split.train) + len(material.synthetic)
        steps = max(_LEAST_STEPS[effort], ceil(_EPOCHS[effort] * rows / _BATCH_ROWS))
        return Recipe(steps, _BATCH_ROWS, learning_rate=2e-3, bf16=True, weight_decay=0.05, clip=5)
