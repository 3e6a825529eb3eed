"""A multilayer perceptron over a small embedding of each column of a table."""

from itertools import pairwise
from math import sqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from potstill.inputs import TableInput
from potstill.readers.data_file import Array
from potstill.spec import Effort, MlpStudent
from potstill_engine import perceptron
from potstill_engine.inputs.table import difficulty
from potstill_engine.onnx_graph import Graph
from potstill_engine.recipe import Recipe
from potstill_engine.students.base import Brief, Exported, Student
from potstill_engine.students.mlp import LADDER
from potstill_engine.students.table_layout import Layout

# For each unit of `difficulty`.
_STEPS = {"quick": 90, "standard": 500, "thorough": 2_500}
_LEAST_EPOCHS = {"quick": 1, "standard": 3, "thorough": 10}
_BATCH_ROWS = 256
_SAMPLE_VALUES = 1 << 21
_SMALLER = 4
_RAMP_PARTS = ("owners", "reads", "starts", "gains", "floors", "ceilings")


class TableMlp(Student):
    """A number's embedding is the sum of its ramps' vectors, each times that ramp's height."""

    owners: Tensor
    reads: Tensor
    starts: Tensor
    gains: Tensor
    floors: Tensor
    ceilings: Tensor
    centres: Tensor
    scales: Tensor
    output_centre: Tensor
    output_scale: Tensor

    @classmethod
    def ladder(cls, spec: MlpStudent, brief: Brief) -> list[MlpStudent]:
        return LADDER

    def __init__(self, spec: MlpStudent, brief: Brief) -> None:
        super().__init__()
        self._brief = brief
        material, source = brief.material, brief.teacher.input
        assert isinstance(source, TableInput)
        indices = material.split.train[: max(256, _SAMPLE_VALUES // source.width)]
        sample = material.rows[indices]
        self._layout = layout = Layout(brief.teacher, sample, _most_ramps(brief, source.width))
        self._depth, hidden = _sizes(brief, layout, spec.hidden)
        self.spec = MlpStudent(hidden=hidden)
        self._sizes = [self._depth * layout.embedded, *hidden, brief.task.width]
        count = _count(brief, layout, self._depth, hidden)
        brief.limits.enforce("max_parameters", count, "The student has {} parameters")

        self.layers = perceptron.stack([nn.Linear(*pair) for pair in pairwise(self._sizes)], "relu")
        table = 0.3 * torch.randn(layout.table_rows, self._depth)
        self.categories = nn.Parameter(table, requires_grad=bool(layout.categories))
        for name in _RAMP_PARTS:
            self.register_buffer(name, torch.from_numpy(getattr(layout, name)))
        scaling = brief.task.output_scaling(material.soft_labels[indices])
        for name, values in zip(("output_centre", "output_scale"), scaling, strict=True):
            self.register_buffer(name, torch.from_numpy(values).float())
        self._start_ramps(self._heights(self.encode(sample[:2048])))

    def encode(self, rows: Array) -> Tensor:
        return torch.from_numpy(self._layout.prepare(rows))

    def forward(self, prepared: Tensor) -> Tensor:
        first, *rest = self.layers
        assert isinstance(first, nn.Linear)
        by_number, by_category = self._parts(first.weight)
        # The first layer is applied to the ramps' vectors, so the embeddings are never formed.
        by_ramp = (self.ramps * self.scales)[:, None] @ by_number.index_select(0, self.owners)
        value = torch.addmm(first.bias, self._heights(prepared) - self.centres, by_ramp[:, 0])
        if self._layout.categories:
            positions = prepared[:, -len(self._layout.categories) :].long()
            embedded = functional.embedding(positions, self.categories)
            value = value.addmm(embedded.flatten(1), by_category)
        for layer in rest:
            value = layer(value)
        return torch.addcmul(self.output_centre, value, self.output_scale)

    def named_layers(self) -> dict[str, nn.Module]:
        return perceptron.hidden(self.layers)

    def recipe(self, effort: Effort) -> Recipe:
        rows = len(self._brief.material.split.train)
        steps = max(
            _STEPS[effort] * difficulty(rows, self._brief.task.width),
            _LEAST_EPOCHS[effort] * rows / _BATCH_ROWS,
        )
        return Recipe(
            steps=round(steps),
            batch_size=_BATCH_ROWS,
            learning_rate=perceptron.learning_rate(self._sizes),
            precondition=True,
            parallel=self.parameter_count() > 200_000,
        )

    @torch.no_grad()
    def export(self) -> Exported:
        layout, task = self._layout, self._brief.task
        linears = perceptron.unscaled(self.layers, self.output_centre, self.output_scale)
        weight, bias = (tensor.float() for tensor in linears[0])
        by_number, by_category = self._parts(weight)
        vectors = (self.ramps * self.scales)[:, None]
        bias = bias - self.centres @ (vectors @ by_number[self.owners])[:, 0]
        linears[0] = weight, bias
        layers = perceptron.stack([perceptron.linear(*pair) for pair in linears], "relu")

        graph = Graph()
        heights, positions = layout.write(graph)
        value = graph.constant(bias)
        if heights:
            # The file holds the small factors, and a runtime multiplies them once, as it loads.
            by_ramp = graph.op("MatMul", vectors, graph.op("Gather", by_number, self.owners))
            value = graph.op("Gemm", heights, graph.op("Squeeze", by_ramp, [1]), value)
        if positions:
            embedded = graph.op("Flatten", graph.op("Gather", self.categories, positions))
            value = graph.op("Gemm", embedded, by_category, value)
        value = perceptron.write(graph, nn.Sequential(*list(layers)[1:]), value)
        return Exported(
            onnx=graph.finish(value, task.output_name, task.width),
            weights={
                **layers.state_dict(),
                **{f"ramps.{name}": getattr(self, name) for name in _RAMP_PARTS},
                "ramps.vectors": vectors[:, 0],
                "numbers.fills": torch.from_numpy(layout.fills),
                "categories.vectors": self.categories.detach(),
            },
            architecture={
                **self.spec.model_dump(),
                "activation": "relu",
                "sizes": self._sizes,
                "embedding": self._depth,
                "ramps": len(layout.owners),
            },
            input=layout.source,
        )

    def _heights(self, prepared: Tensor) -> Tensor:
        rising = (prepared.index_select(1, self.reads) - self.starts).mul_(self.gains)
        return rising.clamp_(self.floors, self.ceilings)

    def _parts(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer as (numbers, depth, outputs) and (categories × depth, outputs)."""
        numbers = len(self._layout.numbers)
        by_number, by_category = weight.T.tensor_split([numbers * self._depth])
        return by_number.reshape(numbers, self._depth, len(weight)), by_category

    def _start_ramps(self, heights: Tensor) -> None:
        """Each embedding starts as a line through the knots, and as waves along them."""
        ramps = heights.shape[1]
        vectors, scales, start = torch.zeros(ramps, self._depth), torch.ones(ramps, 1), 0
        for knots in self._layout.knots:
            part = slice(start, start := start + len(knots) - 1)
            along = torch.linspace(0, 1, len(knots))[:, None]
            shapes = 0.3 * torch.cos(along * torch.pi * torch.arange(self._depth))
            shapes[:, :1] = along
            vectors[part] = shapes.diff(dim=0)
            vectors[part, 0] /= (heights[:, part] @ vectors[part, 0]).std().clamp(min=0.05)
            # A step of the optimiser moves all of a number's ramps, and their effects add up.
            scales[part] = 1 / sqrt(len(knots) - 1)
        self.register_buffer("centres", heights.mean(dim=0))
        self.register_buffer("scales", scales)
        self.ramps = nn.Parameter(vectors / scales, requires_grad=bool(ramps))


def _most_ramps(brief: Brief, columns: int) -> int:
    """No more than the rows can place, nor than a fifth of the student can pay for."""
    affordable = brief.teacher.parameters // (_SMALLER * 5 * 4)
    return min(affordable, max(200, 4 * columns), len(brief.material.split.train) // 4)


def _sizes(brief: Brief, layout: Layout, hidden: list[int] | None) -> tuple[int, list[int]]:
    """The embeddings' size and the layers: the largest that keep the student much the smaller."""
    is_straight = not layout.categories and all(len(knots) == 2 for knots in layout.knots)
    deepest = 1 if is_straight else max(1, min(4, 256 // layout.embedded))
    depths = range(deepest, 0, -1)
    widest = int(min(256, max(32, 2 * sqrt(len(brief.material.split.train))))) // 4 * 4
    if hidden is None:
        choices = [(depth, [width] * 2) for depth in depths for width in range(widest, 23, -4)]
        choices += [(depth, [width]) for depth in depths[-2:] for width in range(32, 11, -4)]
    else:
        choices = [(depth, hidden) for depth in depths]
    for choice in choices:
        if _count(brief, layout, *choice) * _SMALLER <= brief.teacher.parameters:
            return choice
    # So small a teacher leaves no room for a student that is both much smaller and any good.
    return deepest, [16] if hidden is None else hidden


def _count(brief: Brief, layout: Layout, depth: int, hidden: list[int]) -> int:
    layers = perceptron.count([depth * layout.embedded, *hidden, brief.task.width])
    return layers + depth * (len(layout.owners) + layout.table_rows)
