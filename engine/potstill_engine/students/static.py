"""The mean of token embeddings, and one linear layer."""

from math import ceil

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn
from torch.nn import functional

from potstill.inputs import TextInput
from potstill.spec import Effort, StaticStudent
from potstill_engine.onnx_graph import Graph
from potstill_engine.recipe import Recipe
from potstill_engine.students import tokens
from potstill_engine.students.base import Brief, Exported
from potstill_engine.students.heads import Head

_EPOCHS = {"quick": 3, "standard": 3, "thorough": 4}
_LEAST_STEPS = {"quick": 200, "standard": 1000, "thorough": 3000}
_ASKED_TOKENS = {"quick": 32_768, "standard": 131_072, "thorough": 262_144}
_BATCH_ROWS = 512
_SMOOTHING = 1e-3


class Static(tokens.TokenStudent):
    @classmethod
    def ladder(cls, spec: StaticStudent, brief: Brief) -> list[StaticStudent]:
        widths = (4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768)
        return [StaticStudent(width=w) for w in widths if w <= max(16, brief.task.width)]

    def __init__(self, spec: StaticStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher.input, TextInput)
        inputs = {"inputs": ["input_ids", "attention_mask"]}
        super().__init__(brief, brief.teacher.input.model_copy(update=inputs))
        vocabulary = self.input.tokenizer.get_vocab_size()
        affordable = (brief.teacher.parameters // 4 - brief.task.width) // (
            vocabulary + brief.task.width
        )
        width = spec.width or max(4, min(affordable, max(16, brief.task.width)) // 4 * 4)
        self.spec = StaticStudent(width=width)
        brief.limits.enforce("max_parameters", vocabulary * width, "The student has {} parameters")
        self.head = Head(width, brief)
        self.tokens = nn.Parameter(torch.randn(vocabulary, width) / 4)
        self.log_weights = nn.Parameter(torch.zeros(vocabulary))

    @torch.no_grad()
    def start(self, brief: Brief) -> None:
        # Common words count for less, as in Arora, Liang and Ma 2017. Training goes on from there.
        counts = self.token_counts()
        weights = _SMOOTHING / (_SMOOTHING + counts / counts.sum())
        self.log_weights.copy_(
            torch.from_numpy(weights * counts.sum() / (2 * weights @ counts)).log()
        )
        asked = _ASKED_TOKENS[brief.job.spec.training.effort]
        if (answers := tokens.single_token_answers(brief, counts, asked)) is not None:
            self._start_from(answers)

    def forward(self, packed: Tensor) -> Tensor:
        inputs = tokens.unpacked(packed)
        ids, real = inputs["input_ids"], inputs["attention_mask"]
        weights = (
            functional.embedding(ids, self.log_weights[:, None])[..., 0].exp()
            * real
            / real.sum(dim=1, keepdim=True).clamp(min=1).sqrt()
        )
        pooled = functional.embedding_bag(ids, self.tokens, mode="sum", per_sample_weights=weights)
        outputs: Tensor = self.head(pooled)
        return outputs

    def parameter_count(self) -> int:
        return super().parameter_count() - len(self.log_weights)

    def recipe(self, effort: Effort) -> Recipe:
        material = self.brief.material
        rows = len(material.split.train) + len(material.synthetic)
        steps = max(_LEAST_STEPS[effort], ceil(_EPOCHS[effort] * rows / _BATCH_ROWS))
        return Recipe(steps, _BATCH_ROWS, learning_rate=0.02, starts_fitted=True)

    def export(self) -> Exported:
        graph = Graph()
        inputs = self.declare_inputs(graph)
        table = (self.tokens * self.log_weights.exp()[:, None]).detach()
        real = graph.op("Cast", inputs["attention_mask"], to=TensorProto.FLOAT)
        count = graph.op("Max", graph.op("ReduceSum", real, [1]), np.float32(1))
        shares = graph.op("Unsqueeze", graph.op("Div", real, graph.op("Sqrt", count)), [1])
        pooled = graph.op("MatMul", shares, graph.op("Gather", table, inputs["input_ids"]))
        return Exported(
            onnx=self.head.finish(graph, graph.op("Squeeze", pooled, [1])),
            weights={"tokens": table} | self.head.weights(),
            architecture={**self.spec.model_dump(), "pooling": "mean_sqrt_len_tokens"},
            input=self.input,
            files=self.files(),
        )

    def _start_from(self, answers: Tensor) -> None:
        """Each token begins as the teacher's answer to it alone, as in model2vec."""
        answers = self.brief.task.centred(answers)
        answers = (answers - answers.mean(dim=0)) / self.head.scale
        axes = tokens.principal_axes(answers, self.tokens.shape[1])
        # Small, so that the optimiser's steps of fixed size can move them far.
        self.tokens.copy_(0.3 * answers @ axes)
        unused = ~axes.any(dim=0)
        self.head.linear.weight.copy_(torch.where(unused, self.head.linear.weight, axes))
        self.head.linear.bias.zero_()
