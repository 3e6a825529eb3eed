"""An image classifier that is already trained, with a new last layer."""

from functools import partial
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from potstill import hub
from potstill.errors import InputError
from potstill.inputs import ImageInput
from potstill.spec import Effort, PretrainedStudent
from potstill_engine import layers
from potstill_engine.job import Job
from potstill_engine.pretrained import folders, images
from potstill_engine.pretrained.image_model import ImageModel
from potstill_engine.recipe import Recipe
from potstill_engine.students import heads, traced
from potstill_engine.students.base import Brief, Exported
from potstill_engine.students.pixels import PixelStudent
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# At `quick` only the last layer is fitted.
_EPOCHS = {"quick": 0, "standard": 2, "thorough": 4}
_LEAST_STEPS = {"quick": 0, "standard": 100, "thorough": 500}
_BATCH_ROWS = 32


class ImageStudent(PixelStudent):
    """A library's image classifier."""

    def __init__(self, brief: Brief, loaded: ImageModel) -> None:
        super().__init__(brief)
        self.model, self._native, self._base = loaded.model, loaded.input, loaded.architecture
        if isinstance(self.input, ImageInput):
            # From the teacher's scaling back to pixels, and on to this model's own.
            (gain, offset), (own_gain, own_offset) = (
                each.scaling.factors() for each in (self.input, self._native)
            )
            self.scale_by(own_gain / gain, own_offset - offset * own_gain / gain)
        else:
            self.standardise()
        self._fit_head = partial(heads.fit, self, _new_head(loaded, brief.task))

    def start(self, brief: Brief) -> None:
        self._fit_head(brief, _BATCH_ROWS)

    def train(self, mode: bool = True) -> ImageStudent:
        """Small batches of one user's images would spoil its normalisation, so that is frozen."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        values = self.scaled(images)
        if (self.height, self.width) != self._native.size:
            values = functional.interpolate(values, self._native.size, mode="bilinear")
        if values.shape[1] != self._native.channels:
            values = values.mean(dim=1, keepdim=True).expand(-1, self._native.channels, -1, -1)
        if not torch.onnx.is_in_onnx_export():
            values = values.contiguous(memory_format=torch.channels_last)
        outputs: Tensor = self.model(values)
        return outputs

    def named_layers(self) -> dict[str, nn.Module]:
        return layers.named(self.model)

    def recipe(self, effort: Effort) -> Recipe:
        material = self.brief.material
        rows = len(material.split.train) + len(material.synthetic)
        return Recipe(
            steps=max(_LEAST_STEPS[effort], ceil(_EPOCHS[effort] * rows / _BATCH_ROWS)),
            batch_size=_BATCH_ROWS,
            learning_rate=1e-4,
            bf16=True,
            clip=1,
            starts_fitted=True,
        )

    def export(self) -> Exported:
        material = self.brief.material
        example = self.encode(material.rows[material.split.train[:2]])
        onnx = traced.of_fixed_size(self, self.input.name, example, self.brief.task.output_name)
        weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        architecture = {
            **self.spec.model_dump(exclude_none=True, exclude={"file"}),
            "model": self._base,
            "size": self._native.size,
            "gain": self.gain.flatten().tolist(),
            "offset": self.offset.flatten().tolist(),
        }
        return Exported(onnx, weights, architecture, self.input)


class PretrainedImage(ImageStudent):
    @classmethod
    def check(cls, spec: PretrainedStudent, teacher: Teacher, task: Task, job: Job) -> None:
        _new_head(load(spec, job)[0], task)

    def __init__(self, spec: PretrainedStudent, brief: Brief) -> None:
        loaded, pinned = load(spec, brief.job)
        super().__init__(brief, loaded)
        self.spec = pinned


def _new_head(loaded: ImageModel, task: Task) -> nn.Linear:
    blank = torch.zeros(1, loaded.input.channels, *loaded.input.size)
    return heads.replace_last_linear(loaded.model, task.width, lambda: loaded.model(blank))


def load(spec: PretrainedStudent, job: Job) -> tuple[ImageModel, PretrainedStudent]:
    with folders.student(job, spec, hub.SMALL_IMAGE_MODEL) as (folder, pinned):
        if not folder.holds_image_model():
            raise InputError(
                "wrong_student", "This is not an image model from timm or transformers."
            )
        return images.from_folder(folder, job.order.limits), pinned
