from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from potstill.inputs import Input
from potstill.limits import Limits
from potstill.readers.data_file import Array
from potstill.spec import StudentSpec
from potstill_engine import devices, layers
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller
from potstill_engine.learner import Trainable
from potstill_engine.material import Material
from potstill_engine.rows import Rows, pieces
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

_BATCH_ROWS = 64


@dataclass(frozen=True)
class Brief:
    """What a student is built for."""

    teacher: Teacher
    task: Task
    material: Material
    labeller: Labeller | None
    """None for a student that must not learn from the teacher."""
    job: Job
    shared: dict[Any, Any] = field(default_factory=dict)
    """What one trial's student has worked out, for the next."""

    @property
    def limits(self) -> Limits:
        return self.job.order.limits


@dataclass(frozen=True)
class Exported:
    """A trained student in the form that is shipped."""

    onnx: bytes
    weights: dict[str, Tensor]
    architecture: dict[str, Any]
    input: Input
    files: dict[str, bytes] = field(default_factory=dict)
    """Any others that belong in the bundle, by name."""


class Encoded:
    """A student's inputs for the rows in a store."""

    def __init__(self, rows: Rows, encode: Callable[[Array], Tensor]) -> None:
        self._rows = rows
        self._encode = encode

    def on(self, device: str) -> devices.Supply:
        return devices.supply(lambda at: self._encode(self._rows[at]), len(self._rows), device)

    def lengths(self, indices: Array) -> Array | None:
        """Where rows differ in length, so that batches can be made of like ones."""
        return None


class Student(Trainable):
    """A student that gives one vector for each row, and ships as ONNX."""

    def __init__(self, spec: Any = None, brief: Brief | None = None) -> None:
        """The registry builds each from its spec and a brief."""
        super().__init__()

    def encode(self, rows: Array) -> Tensor:
        """Rows as the input of `forward`."""
        return torch.from_numpy(rows)

    @torch.no_grad()
    def run(self, rows: Array) -> Array:
        """Its outputs in torch, on the CPU."""
        batches = map(self.encode, pieces(rows, _BATCH_ROWS))
        return torch.cat(list(map(self.cpu().eval(), batches))).numpy()

    def encoded(self, rows: Rows) -> Encoded:
        """`encode`, for rows that will be asked for many times."""
        return Encoded(rows, self.encode)

    @classmethod
    def check(cls, spec: Any, teacher: Teacher, task: Task, job: Job) -> None:
        """Refuse what does not fit, before any labelling."""

    @classmethod
    def ladder(cls, spec: Any, brief: Brief) -> Sequence[StudentSpec]:
        """The sizes that a goal searches."""
        return [spec]

    def start(self, brief: Brief) -> None:
        """Learn what can be had without steps. Apart from building, which must stay cheap."""

    def named_layers(self) -> dict[str, nn.Module]:
        """Those that a method may match with the teacher's."""
        return layers.named(self)

    @abstractmethod
    def export(self) -> Exported: ...
