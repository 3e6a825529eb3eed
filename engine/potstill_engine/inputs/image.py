"""Images, as bytes or as the arrays that the teacher takes.

A synthetic row is a stored view of real images, so the teacher and the student see the same one.
"""

import io
from base64 import b64encode
from math import ceil

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from potstill.inputs import ArrayInput, ImageInput, Input
from potstill.readers.data_file import Array
from potstill.spec import CnnStudent, Effort, PretrainedStudent, StudentSpec
from potstill_engine.inputs.base import InputKind, Synthesiser
from potstill_engine.job import Job
from potstill_engine.rows import Rows
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# Synthetic rows for each real one, and the most pixels that are worth labelling and storing.
_SYNTHETIC_SHARE = {"quick": 4, "standard": 30, "thorough": 100}
_PRETRAINED_SHARE = {"quick": 0, "standard": 2, "thorough": 8}
_MAX_PIXELS = {"quick": 2e7, "standard": 2e8, "thorough": 1e9}
_ENOUGH_ROWS = {"quick": 10_000, "standard": 150_000, "thorough": 600_000}
# Below this side, resampling blurs an image into something that the data never holds.
_LARGE_SIDE = 96
_THUMBNAIL_SIDE = 72
# The catalogue's model has 1.5M parameters and 1,025 more for each class.
_CATALOGUE_PARAMETERS = (1_520_000, 1025)


def geometry(model_input: Input) -> tuple[int, int, int, bool]:
    """Channels, height, width, and whether the model takes its channels last."""
    if isinstance(model_input, ImageInput):
        return model_input.channels, *model_input.size, model_input.layout == "NHWC"
    assert isinstance(model_input, ArrayInput)
    first, second, third = (size or 1 for size in model_input.shape)
    return (first, second, third, False) if first in (1, 3) else (third, first, second, True)


class ImageKind(InputKind):
    default_student: StudentSpec = CnnStudent()
    default_temperature = 4.0

    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher)
        as_bytes = isinstance(teacher.input, ImageInput)
        self.students = ("cnn", "pretrained", *["mlp"] * (not as_bytes))
        _, height, width, channels_last = geometry(teacher.input)
        self._stored_channels_last = as_bytes or channels_last
        self._pixels, self._large = height * width, min(height, width) >= _LARGE_SIDE

    def choose_student(self, job: Job, task: Task, named: StudentSpec | None) -> None:
        self._classes = task.width
        size = _CATALOGUE_PARAMETERS[0] + _CATALOGUE_PARAMETERS[1] * task.width
        self._suits_catalogue = job.order.hub and self._large
        if self._suits_catalogue and self.teacher.parameters >= 4 * size:
            self.default_student = PretrainedStudent()
        super().choose_student(job, task, named)

    @property
    def families(self) -> list[StudentSpec]:
        return [*[PretrainedStudent()] * self._suits_catalogue, CnnStudent()]

    def show(self, row: Array) -> tuple[str, str | None]:
        pixels = row if self._stored_channels_last else row.transpose(1, 2, 0)
        if pixels.dtype != np.uint8:
            values = pixels.astype(np.float64) - pixels.min()
            pixels = (values * 255 / (values.max() or 1)).astype(np.uint8)
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        picture.quantize(64).save(content := io.BytesIO(), "PNG")
        return "", b64encode(content.getvalue()).decode()

    def sketch(self, rows: Array) -> Array:
        images = torch.from_numpy(rows).float()
        images = images.permute(0, 3, 1, 2) if self._stored_channels_last else images
        return functional.adaptive_avg_pool2d(images, 6).flatten(1).numpy()

    def most_rows(self, effort: Effort, rows: Rows) -> int | None:
        if effort != "quick":
            return None
        fits_a_head = self.student.name == "pretrained"
        return max(640, 30 * self._classes) if fits_a_head else max(2000, int(5e7 / self._pixels))

    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        share = _PRETRAINED_SHARE if self.student.name == "pretrained" else _SYNTHETIC_SHARE
        wanted = min(
            share[effort] * training_rows,
            _MAX_PIXELS[effort] / self._pixels,
            max(0, _ENOUGH_ROWS[effort] - training_rows),
        )
        shard = self.shard_rows(rows)
        return ceil(wanted) if wanted < shard else round(wanted / shard) * shard

    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        device = self.teacher.device if self._large else "cpu"

        def views(count: int, random: np.random.Generator) -> Tensor:
            images = torch.from_numpy(rows[random.choice(sources, count)]).to(device)
            images = images.permute(0, 3, 1, 2) if self._stored_channels_last else images
            crop = _resized_crop if self._large else _shifted
            flips = random.random(count) < (0.5 if self._large else 0.1)
            cut = (crop(image, random) for image in images)
            return torch.stack(
                [x.flip(2) if flip else x for x, flip in zip(cut, flips, strict=True)]
            )

        def make(count: int, random: np.random.Generator) -> Array:
            made = views(count, random)
            if mixed := count // 2:
                shares = torch.from_numpy(random.random((mixed, 1, 1, 1), np.float32) / 2)
                blend = made[:mixed].float().lerp_(views(mixed, random).float(), shares.to(device))
                made[:mixed] = blend if made.is_floating_point() else blend.round_()
            return (made.permute(0, 2, 3, 1) if self._stored_channels_last else made).cpu().numpy()

        return make


def _shifted(image: Tensor, random: np.random.Generator) -> Tensor:
    """Moved by whole pixels, with the edge repeated."""
    for axis in (1, 2):
        side = image.shape[axis]
        reach = ceil(side / 32)
        places = np.arange(side) + random.integers(-reach, reach + 1)
        image = image.index_select(axis, torch.from_numpy(places.clip(0, side - 1)))
    return image


def _resized_crop(image: Tensor, random: np.random.Generator) -> Tensor:
    sides = np.array(image.shape[1:])
    stretch = random.uniform(0.87, 1.15)
    shares = np.sqrt(random.uniform(0.3, 1)) * np.array([stretch, 1 / stretch])
    height, width = size = np.minimum(shares * sides, sides).astype(int)
    top, left = random.integers(sides - size + 1)
    cut = image[None, :, top : top + height, left : left + width]
    if cut.dtype == torch.uint8 and cut.is_cpu:  # Only there are bytes resized as they are.
        return functional.interpolate(cut, sides.tolist(), mode="bilinear")[0]
    resized = functional.interpolate(cut.float(), sides.tolist(), mode="bilinear")[0]
    return (resized if image.is_floating_point() else resized.round_()).to(image.dtype)
