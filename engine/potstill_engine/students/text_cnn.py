"""Token embeddings, convolutions over them, and pooling. After Kim 2014."""

from math import ceil

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from potstill.inputs import TextInput
from potstill.spec import Effort, TextCnnStudent
from potstill_engine.onnx_graph import Graph
from potstill_engine.recipe import Recipe
from potstill_engine.students import tokens
from potstill_engine.students.base import Brief, Exported
from potstill_engine.students.heads import Head
from potstill_engine.students.token_table import TokenTable

_EPOCHS = {"quick": 3, "standard": 3, "thorough": 4}
_LEAST_STEPS = {"quick": 200, "standard": 1500, "thorough": 4000}
_ASKED_TOKENS = {"quick": 2_048, "standard": 32_768, "thorough": 65_536}
_BATCH_ROWS = 128
_DILATIONS = (1, 2, 4)
_DROPOUT = 0.2


class TextCnn(tokens.TokenStudent):
    @classmethod
    def ladder(cls, spec: TextCnnStudent, brief: Brief) -> list[TextCnnStudent]:
        return [TextCnnStudent(width=width) for width in (2, 4, 8, 16, 32, 48, 64)]

    def __init__(self, spec: TextCnnStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher.input, TextInput)
        super().__init__(brief, tokens.narrowed(brief.teacher.input))
        vocabulary = self.input.tokenizer.get_vocab_size()
        width = spec.width or int(np.clip(brief.teacher.parameters // (6 * vocabulary), 4, 32))
        channels = max(32, 3 * width)
        self.spec = TextCnnStudent(width=width)
        size = vocabulary * width + 3 * len(_DILATIONS) * channels**2
        brief.limits.enforce("max_parameters", size, "The student has about {} parameters")
        self.tokens = TokenTable(vocabulary, width)
        pairs = "token_type_ids" in self.input.inputs
        self.second = nn.Parameter(torch.randn(width) / 2) if pairs else None
        # Linear layers over three tokens at once: the optimiser preconditions matrices.
        sizes = [width, *[channels] * (len(_DILATIONS) - 1)]
        self.convolutions = nn.ModuleList(nn.Linear(3 * size, channels) for size in sizes)
        self.head = Head(2 * channels, brief)

    def forward(self, packed: Tensor) -> Tensor:
        inputs = tokens.unpacked(packed)
        real = inputs["attention_mask"][..., None].float()
        values = self.tokens(inputs["input_ids"])
        if self.second is not None:
            values = values + inputs["token_type_ids"][..., None] * self.second
        values = functional.dropout(values, _DROPOUT, self.training) * real
        for number, (layer, step) in enumerate(zip(self.convolutions, _DILATIONS, strict=True)):
            padded = functional.pad(values, (0, 0, step, step))
            windows = torch.cat([padded[:, : -2 * step], values, padded[:, 2 * step :]], dim=2)
            found = layer(windows).relu() * real
            values = values + found if number else found
        mean = values.sum(dim=1) / real.sum(dim=1).clamp(min=1)
        outputs: Tensor = self.head(torch.cat([values.max(dim=1).values, mean], dim=1))
        return outputs

    def recipe(self, effort: Effort) -> Recipe:
        material = self.brief.material
        rows = len(material.split.train) + len(material.synthetic)
        steps = max(_LEAST_STEPS[effort], ceil(_EPOCHS[effort] * rows / _BATCH_ROWS))
        return Recipe(steps, _BATCH_ROWS, learning_rate=0.004, precondition=True)

    def export(self) -> Exported:
        graph = Graph()
        inputs = self.declare_inputs(graph)

        def as_column(name: str) -> str:
            return graph.op("Unsqueeze", graph.op("Cast", inputs[name], to=TensorProto.FLOAT), [1])

        real = as_column("attention_mask")
        table = self.tokens.folded()
        values = graph.op("Gather", table, inputs["input_ids"])
        values = graph.op("Transpose", values, perm=[0, 2, 1])
        if self.second is not None:
            shift = graph.op("Mul", as_column("token_type_ids"), self.second[:, None])
            values = graph.op("Add", values, shift)
        values = graph.op("Mul", values, real)
        for number, (layer, step) in enumerate(zip(self.convolutions, _DILATIONS, strict=True)):
            assert isinstance(layer, nn.Linear)
            kernel = layer.weight.unflatten(1, (3, -1)).transpose(1, 2)
            found = graph.op("Conv", values, kernel, layer.bias, dilations=[step], pads=[step] * 2)
            found = graph.op("Mul", graph.op("Relu", found), real)
            values = graph.op("Add", values, found) if number else found
        count = graph.op("Max", graph.op("ReduceSum", real, [2], keepdims=0), np.float32(1))
        mean = graph.op("Div", graph.op("ReduceSum", values, [2], keepdims=0), count)
        strongest = graph.op("ReduceMax", values, axes=[2], keepdims=0)
        weights = {
            n: t for n, t in self.state_dict().items() if not n.startswith(("head.", "tokens."))
        }
        return Exported(
            onnx=self.head.finish(graph, graph.op("Concat", strongest, mean, axis=1)),
            weights={"tokens": table} | weights | self.head.weights(),
            architecture={**self.spec.model_dump(), "dilations": _DILATIONS},
            input=self.input,
            files=self.files(),
        )

    def parameter_count(self) -> int:
        folded_away = self.tokens.projection
        return super().parameter_count() - (0 if folded_away is None else folded_away.numel())

    def start(self, brief: Brief) -> None:
        counts, vectors = self.token_counts(), self.brief.teacher.token_vectors
        asked = _ASKED_TOKENS[self.brief.job.spec.training.effort]
        answers = tokens.single_token_answers(brief, counts, asked)
        if answers is not None and vectors is not None:
            self.tokens.start(self.brief.task.centred(answers), vectors[: len(counts)])
