"""A small convolutional network, trained from scratch."""

from math import ceil, log2, prod, sqrt

import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from potstill.errors import InputError
from potstill.spec import CnnStudent, Effort
from potstill_engine.inputs.image import geometry
from potstill_engine.job import Job
from potstill_engine.onnx_graph import Graph
from potstill_engine.recipe import Recipe
from potstill_engine.students.base import Brief, Exported
from potstill_engine.students.heads import Head
from potstill_engine.students.pixels import PixelStudent
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# For about ten thousand real rows. More rows get more steps, by their square root.
_STEPS = {"quick": 500, "standard": 2500, "thorough": 10_000}
_BATCH_ROWS = 128
_LAST_SIDE = 4
_STRIDED_SIDE = 64
_MOST_PARAMETERS = 1_000_000


class _Convolution(nn.Module):
    """3×3, then batch normalisation that is folded in on export, any pooling, and ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int, pools: bool) -> None:
        super().__init__()
        # As a matrix, which the optimiser preconditions.
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) / sqrt(9 * inputs))
        self.norm = nn.BatchNorm2d(outputs)
        self.stride = stride
        self.pools = pools

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.norm(functional.conv2d(images, self._kernel(), None, self.stride, 1))
        return (functional.max_pool2d(outputs, 2) if self.pools else outputs).relu()

    def folded(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        return self._kernel() * gain[:, None, None, None], norm.bias - gain * norm.running_mean

    def _kernel(self) -> Tensor:
        return self.weight.view(len(self.weight), 3, 3, -1).permute(0, 3, 1, 2)


class Cnn(PixelStudent):
    @classmethod
    def check(cls, spec: CnnStudent, teacher: Teacher, task: Task, job: Job) -> None:
        most = int(log2(min(geometry(teacher.input)[1:3])))
        if len(spec.channels or ()) > most:
            message = f"Each stage halves the image, so these allow at most {most}."
            raise InputError("wrong_student", message, "student.channels")

    @classmethod
    def ladder(cls, spec: CnnStudent, brief: Brief) -> list[CnnStudent]:
        sides = geometry(brief.teacher.input)[1:3]
        lasts = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
        return [CnnStudent(channels=_widening(last, *sides, 4)) for last in lasts]

    def __init__(self, spec: CnnStudent, brief: Brief) -> None:
        super().__init__(brief)
        widths = spec.channels or self._default_channels()
        self.spec = CnnStudent(channels=widths)
        brief.limits.enforce("max_parameters", self._count(widths), "The student has {} parameters")
        self.standardise()
        self._plan, self._window, features = self._laid_out(widths)
        self.layers = nn.ModuleList(_Convolution(*each) for each in self._plan)
        self.head = Head(features, brief)

    def forward(self, images: Tensor) -> Tensor:
        values = self.scaled(images).contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            values = layer(values)
        if self._window != (1, 1):
            values = functional.avg_pool2d(values, self._window)
        outputs: Tensor = self.head(values.flatten(1))
        return outputs

    def parameter_count(self) -> int:
        assert isinstance(self.spec, CnnStudent) and self.spec.channels
        return self._count(self.spec.channels)

    def recipe(self, effort: Effort) -> Recipe:
        rows = len(self.brief.material.split.train)
        return Recipe(
            steps=round(_STEPS[effort] * sqrt(max(0.3, rows / 10_000))),
            batch_size=_BATCH_ROWS,
            learning_rate=0.03,
            precondition=True,
            weight_decay=0.01,
            bf16=self.parameter_count() > 100_000,
        )

    def export(self) -> Exported:
        graph = Graph()
        sides = [self.height, self.width]
        shape = [*sides, self.channels] if self.channels_last else [self.channels, *sides]
        value = graph.input(self.input.name, self.input.dtype, [*shape])
        value = graph.op("Cast", value, to=TensorProto.FLOAT)
        if self.channels_last:
            value = graph.op("Transpose", value, perm=[0, 3, 1, 2])
        value = graph.op("Add", graph.op("Mul", value, self.gain), self.offset)
        weights = {"gain": self.gain, "offset": self.offset} | self.head.weights()
        for number, (layer, (*_, stride, pools)) in enumerate(
            zip(self.layers, self._plan, strict=True)
        ):
            assert isinstance(layer, _Convolution)
            kernel, bias = (tensor.detach() for tensor in layer.folded())
            weights |= {f"layers.{number}.weight": kernel, f"layers.{number}.bias": bias}
            value = graph.op("Conv", value, kernel, bias, pads=[1] * 4, strides=[stride] * 2)
            value = graph.op("Relu", value)
            if pools:
                value = graph.op("MaxPool", value, kernel_shape=[2, 2], strides=[2, 2])
        if self._window != (1, 1):
            value = graph.op("AveragePool", value, kernel_shape=self._window, strides=self._window)
        onnx = self.head.finish(graph, graph.op("Flatten", value))
        return Exported(onnx, weights, self.spec.model_dump(), self.input)

    def _laid_out(
        self, widths: list[int]
    ) -> tuple[list[tuple[int, int, int, bool]], tuple[int, int], int]:
        """Each convolution's inputs, outputs, stride and pooling; the last window; the features."""
        plan, inputs, sides = [], self.channels, [self.height, self.width]
        for stage, width in enumerate(widths):
            # Most of the cost is in the first, largest images, so they get one convolution.
            if min(sides) > _STRIDED_SIDE:
                plan.append((inputs, width, 2, False))
                sides = [ceil(side / 2) for side in sides]
            else:
                plan += [(inputs, width, 1, False)] * bool(stage)
                plan.append((width if stage else inputs, width, 1, True))
                sides = [side // 2 for side in sides]
            inputs = width
        tall, wide = (ceil(side / _LAST_SIDE) for side in sides)
        return plan, (tall, wide), inputs * prod((sides[0] // tall, sides[1] // wide))

    def _count(self, widths: list[int]) -> int:
        plan, _, features = self._laid_out(widths)
        head = (features + 1) * self.brief.task.width
        return head + sum((9 * inputs + 1) * outputs for inputs, outputs, *_ in plan)

    def _default_channels(self) -> list[int]:
        """Stages down to a few pixels, as wide as a sixteenth of the teacher's size allows.

        Convolutions are reused at every pixel, so a smaller share would not be much faster.
        """
        budget = min(_MOST_PARAMETERS, self.brief.teacher.parameters / 16)
        choices = (_widening(last, self.height, self.width, 8) for last in range(256, 15, -8))
        return min(choices, key=lambda widths: max(budget, self._count(widths)))


def _widening(last: int, height: int, width: int, step: int) -> list[int]:
    stages = max(2, ceil(log2(min(height, width) / _LAST_SIDE)))
    return [max(step, last * (stage + 1) // stages // step * step) for stage in range(stages)]
