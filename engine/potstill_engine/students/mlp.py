"""A multilayer perceptron."""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt

import numpy as np
import torch
from torch import Tensor, nn

from potstill.inputs import ArrayInput
from potstill.spec import Activation, Effort, MlpStudent, StudentSpec
from potstill_engine import perceptron
from potstill_engine.onnx_graph import Graph
from potstill_engine.recipe import Recipe
from potstill_engine.students.base import Brief, Exported, Student

# For about a thousand real rows. More rows get more steps, by their square root.
_STEPS = {"quick": 400, "standard": 3_000, "thorough": 12_000}
_LEAST_EPOCHS = {"quick": 1, "standard": 3, "thorough": 10}
_BATCH_ROWS = 256
_SAMPLE_VALUES = 1 << 21
# Past this ratio of centre to spread, folding the centre into the weights loses float32 digits.
_MAX_FOLDED_OFFSET = 50

LADDER = [
    *(MlpStudent(hidden=[width]) for width in (2, 3, 4, 6, 8, 12, 16, 24, 32)),
    *(MlpStudent(hidden=[width] * 2) for width in (48, 64, 96, 128, 192, 256)),
]


class Mlp(Student):
    """Trains on scaled inputs and outputs, and folds the scaling into its layers on export."""

    centre: Tensor
    gain: Tensor
    output_centre: Tensor
    output_scale: Tensor

    @classmethod
    def ladder(cls, spec: StudentSpec, brief: Brief) -> Sequence[StudentSpec]:
        return LADDER

    def __init__(self, spec: MlpStudent, brief: Brief, activation: Activation = "relu") -> None:
        super().__init__()
        self._activation = activation
        self._brief = brief
        assert isinstance(brief.teacher.input, ArrayInput)
        self._source = brief.teacher.input
        material, width = brief.material, self._source.width or 1
        hidden = _default_hidden(brief, width) if spec.hidden is None else spec.hidden
        self.spec = MlpStudent(hidden=hidden)
        self._sizes = [width, *hidden, brief.task.width]
        brief.limits.enforce(
            "max_parameters", perceptron.count(self._sizes), "The student has {} parameters"
        )
        self.layers = perceptron.stack(
            [nn.Linear(*pair) for pair in pairwise(self._sizes)], self._activation
        )

        sample = material.split.train[: max(256, _SAMPLE_VALUES // width)]
        rows = material.rows[sample].reshape(len(sample), width).astype(np.float64)
        # By range, not by deviation, which would blow up a feature that is nearly always zero.
        span = np.ptp(rows, axis=0)
        gain = np.divide(1, span, out=np.zeros(width), where=span > 0)
        gain /= sqrt(np.mean(rows.var(axis=0) * gain**2)) or 1
        scaling = (
            rows.mean(axis=0),
            gain,
            *brief.task.output_scaling(material.soft_labels[sample]),
        )
        for name, values in zip(
            ("centre", "gain", "output_centre", "output_scale"), scaling, strict=True
        ):
            self.register_buffer(name, torch.from_numpy(values).float())

    def forward(self, rows: Tensor) -> Tensor:
        scaled = (rows.reshape(len(rows), -1).float() - self.centre) * self.gain
        return torch.addcmul(self.output_centre, self.layers(scaled), self.output_scale)

    def named_layers(self) -> dict[str, nn.Module]:
        return perceptron.hidden(self.layers)

    def recipe(self, effort: Effort) -> Recipe:
        rows = len(self._brief.material.split.train)
        steps = max(
            _STEPS[effort] * sqrt(max(1, rows / 1250)), _LEAST_EPOCHS[effort] * rows / _BATCH_ROWS
        )
        return Recipe(
            steps=round(steps),
            batch_size=_BATCH_ROWS,
            learning_rate=perceptron.learning_rate(self._sizes),
            precondition=True,
            parallel=self.parameter_count() > 200_000,
        )

    def export(self) -> Exported:
        source, task = self._source, self._brief.task
        linears = perceptron.unscaled(self.layers, self.output_centre, self.output_scale)
        folds = bool((self.centre * self.gain).abs().max() <= _MAX_FOLDED_OFFSET)
        weight, bias = linears[0][0] * self.gain, linears[0][1]
        linears[0] = weight, bias - weight @ self.centre.double() if folds else bias
        layers = perceptron.stack([perceptron.linear(*pair) for pair in linears], self._activation)

        graph = Graph()
        value, weights = graph.float_rows(source), dict(layers.state_dict())
        if not folds:
            value, weights["centre"] = graph.op("Sub", value, self.centre), self.centre
        value = perceptron.write(graph, layers, value)
        return Exported(
            onnx=graph.finish(value, task.output_name, task.width),
            weights=weights,
            architecture={
                "name": "mlp",
                "hidden": self._sizes[1:-1],
                "activation": self._activation,
                "sizes": self._sizes,
            },
            input=source,
        )


def _default_hidden(brief: Brief, inputs: int) -> list[int]:
    """Two equal layers: as wide as the rows can support, within a tenth of the teacher's size."""
    widest = min(256, max(32, 2 * sqrt(len(brief.material.split.train))))
    # One layer is the better use of a very small budget, and then a quarter may be spent.
    choices = [([width] * 2, 10) for width in range(int(widest) // 8 * 8, 15, -8)]
    choices += [([width], 4) for width in range(32, 15, -4)]
    for hidden, factor in choices:
        if (
            perceptron.count([inputs, *hidden, brief.task.width]) * factor
            <= brief.teacher.parameters
        ):
            return hidden
    # So small a teacher leaves no room for a student that is both much smaller and any good.
    for width in range(15, min(8, brief.task.width + 2), -1):
        if perceptron.count([inputs, width, brief.task.width]) * 4 <= brief.teacher.parameters:
            return [width]
    return [16]
