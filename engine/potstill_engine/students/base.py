from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from potstill.inputs import Input
from potstill.limits import Limits
from potstill.readers.data_file import Array
from potstill.spec import Effort, StudentSpec
from potstill_engine import devices
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller
from potstill_engine.material import Material
from potstill_engine.recipe import Recipe
from potstill_engine.rows import Rows
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher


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


class Student(nn.Module, ABC):
    spec: StudentSpec
    """With every size filled in."""

    def __init__(self, spec: Any = None, brief: Brief | None = None) -> None:
        """The registry builds each from its spec and a brief."""
        super().__init__()

    def encode(self, rows: Array) -> Tensor:
        """Rows as the input of `forward`."""
        return torch.from_numpy(rows)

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

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @abstractmethod
    def recipe(self, effort: Effort) -> Recipe:
        """How to train it, unless the user says otherwise."""

    @abstractmethod
    def export(self) -> Exported: ...
