"""What methods that match layers share: pairing them, and running the teacher in each step."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from potstill.errors import InputError
from potstill.inputs import TextInput
from potstill.spec import LayerPair
from potstill_engine import layers
from potstill_engine.layers import MAP, TOKENS, Layer
from potstill_engine.learner import Batch, Learner
from potstill_engine.methods.base import Maker, Setting
from potstill_engine.methods.usual import OnUsualLoss
from potstill_engine.students import Brief, Student
from potstill_engine.students.tokens import TokenStudent
from potstill_engine.teachers import WITH_LAYERS

_TRACED_ROWS = 3
_LISTED_NAMES = 40


@dataclass(frozen=True)
class Pair:
    teacher: Layer
    student: Layer
    pooled: bool
    """Whether both become one vector for each row, since their positions do not correspond."""


class Layered(OnUsualLoss):
    reads_layers = True
    default_weight: float
    always_pools = False

    def __init__(self, spec: Any, setting: Setting) -> None:
        if not setting.teacher.named_layers():
            message = f"`{spec.name}` reads the teacher's layers. {WITH_LAYERS}"
            raise InputError("wrong_method", message, "method.name")
        self.weight: float = spec.weight or self.default_weight
        super().__init__(spec.model_copy(update={"weight": self.weight}), setting)
        self._named: list[LayerPair] = getattr(spec, "layers", None) or []
        self._task = setting.task

    @abstractmethod
    def usual_layers(self, teacher: list[Layer], student: list[Layer]) -> list[tuple[Layer, Layer]]:
        """The pairs for a user who names none."""

    @abstractmethod
    def layer_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        """For two activations with channels last. Tokens come as rows, without padding."""

    def adapter(self, pair: Pair) -> nn.Module:
        """What the student's activation goes through. Refuses a pair that does not suit."""
        return nn.Identity()

    def learners(self, make: Maker, brief: Brief) -> Iterator[Learner[Student]]:
        student = make(0)
        yield _Matching(student, self, self._pairs(student, brief), brief)

    def _pairs(self, student: Student, brief: Brief) -> list[Pair]:
        teacher, material = brief.teacher, brief.material
        rows = material.rows[material.split.train[:_TRACED_ROWS]]
        theirs = layers.traced(
            teacher.named_layers(), lambda: teacher.pass_through(rows), len(rows)
        )
        student.eval().to(device := brief.job.order.device)
        inputs = student.encode(rows).to(device)
        ours = layers.traced(student.named_layers(), lambda: student(inputs), len(rows))
        if not ours:
            message = f"`{self.spec.name}` needs a student with a hidden layer."
            raise InputError("wrong_student", message, "student")
        chosen = [
            (_find(theirs, pair.teacher, "teacher", at), _find(ours, pair.student, "student", at))
            for at, pair in enumerate(self._named)
        ]
        same_tokens = _same_tokens(student, teacher.input)

        def pools(a: Layer, b: Layer) -> bool:
            in_step = a.kind == b.kind == TOKENS and same_tokens and a.shape[1] == b.shape[1]
            return self.always_pools or not (in_step or a.kind == b.kind == MAP)

        return [Pair(a, b, pools(a, b)) for a, b in chosen or self.usual_layers(theirs, ours)]


def same_size(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two maps with channels last, of which the larger is averaged down."""
    sides = min(first.shape[1], second.shape[1]), min(first.shape[2], second.shape[2])
    first, second = (
        x
        if x.shape[1:3] == sides
        else functional.adaptive_avg_pool2d(x.movedim(-1, 1), sides).movedim(1, -1)
        for x in (first, second)
    )
    return first, second


class _Matching(Learner[Student]):
    """The adapters train beside the student, and are no part of what ships."""

    def __init__(self, student: Student, method: Layered, pairs: list[Pair], brief: Brief) -> None:
        super().__init__(student)
        self.adapters = nn.ModuleList(map(method.adapter, pairs))
        self._method, self._pairs, self._brief = method, pairs, brief
        self._bf16 = brief.labeller is not None and brief.labeller.precision == "bf16"
        named = [{"teacher": pair.teacher.name, "student": pair.student.name} for pair in pairs]
        self.chosen = {"layers": named} if hasattr(method.spec, "layers") else {}

    @torch.no_grad()
    def prepare(self, batch: Batch) -> Batch:
        theirs = [pair.teacher for pair in self._pairs]
        with (
            layers.tapped({layer.name: layer.module for layer in theirs}) as seen,
            torch.autocast(batch.inputs.device.type, torch.bfloat16, self._bf16),
        ):
            real = self._brief.teacher.pass_through(self._brief.material.rows[batch.indices])
        return replace(batch, live=self._shaped([seen[x.name].float() for x in theirs], real))

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        ours = [pair.student for pair in self._pairs]
        with layers.tapped({layer.name: layer.module for layer in ours}) as seen:
            outputs = self.student(inputs)
        shaped = self._shaped([seen[layer.name] for layer in ours], self._real(inputs))
        return outputs, *(adapt(x) for adapt, x in zip(self.adapters, shaped, strict=True))

    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor:
        figures, _ = self.check(batch, *outputs)
        return figures["loss"] + self._method.weight * figures["layer_loss"]

    def check(self, batch: Batch, *outputs: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        real, losses = self._real(batch.inputs), []
        for pair in zip(outputs[1:], batch.live, strict=True):
            if pair[0].ndim == TOKENS:
                pair = tuple(x.flatten(0, 1) if real is None else x[real] for x in pair)  # type: ignore[assignment]
            losses.append(self._method.layer_loss(*pair))
        usual = self._method.loss(outputs[0], batch)
        return {"loss": usual, "layer_loss": torch.stack(losses).sum()}, outputs[0]

    def _shaped(self, activations: list[Tensor], real: Tensor | None) -> tuple[Tensor, ...]:
        paired = zip(activations, self._pairs, strict=True)
        return tuple(layers.pooled(x, real) if pair.pooled else x for x, pair in paired)

    def _real(self, inputs: Tensor) -> Tensor | None:
        return inputs >= 0 if isinstance(self.student, TokenStudent) else None


def _same_tokens(student: Student, taken: object) -> bool:
    """Patches of one image count as the same tokens too."""
    if not (isinstance(student, TokenStudent) and isinstance(taken, TextInput)):
        return True
    return student.input.tokenizer.to_str() == taken.tokenizer.to_str()


def _find(found: list[Layer], name: str, side: str, at: int) -> Layer:
    by_name = {layer.name: layer for layer in found}
    if name in by_name:
        return by_name[name]
    outermost = sorted(by_name, key=lambda each: each.count("."))[:_LISTED_NAMES]
    shown = {
        *outermost,
        *get_close_matches(name, by_name, 5),
        *(x.name for x in layers.blocks(found)),
    }
    names = ", ".join(each for each in by_name if each in shown)[:3000]
    more = ", and those inside them" if len(shown) < len(by_name) else ""
    message = f"The {side} has no layer {name!r}. Its layers are: {names}{more}."
    raise InputError("unknown_layer", message, f"method.layers.{at}.{side}")
