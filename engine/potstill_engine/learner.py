"""What the loop trains: a student, with whatever its method needs beside it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from potstill.readers.data_file import Array
from potstill.spec import Effort, StudentSpec
from potstill_engine.recipe import Recipe


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    soft_labels: Tensor
    labels: Tensor | None = None
    """The user's labels, for the last `len(labels)` rows."""
    indices: Array = field(default_factory=lambda: np.empty(0, int))
    seed: int = 0
    """For what a method draws at random. A validation batch always has the same."""
    live: tuple[Tensor, ...] = ()
    """What a model that teaches has just given for these rows."""


class Trainable(nn.Module, ABC):
    """A student of any kind."""

    spec: StudentSpec
    """With every size filled in."""

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @abstractmethod
    def recipe(self, effort: Effort) -> Recipe:
        """How to train it, unless the user says otherwise."""


class Learner[Student: Trainable](nn.Module, ABC):
    """A teacher is never among its modules, so training cannot change one or its mode."""

    def __init__(self, student: Student) -> None:
        super().__init__()
        self.student = student
        self.chosen: dict[str, object] = {}
        """Options of the method that could be chosen only once the student was built."""
        self.tallies: dict[str, Tensor] = {}
        """Counts that a checkpoint keeps, and that going back to the best weights does not undo."""

    def prepare(self, batch: Batch) -> Batch:
        """Add what cannot be cached, such as a live teacher's activations."""
        return batch

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """The student's outputs, and then all else that `loss` needs. Each has rows first."""
        return (self.student(inputs),)

    @abstractmethod
    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor: ...

    def check(self, batch: Batch, *outputs: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Figures for the curves, of which `loss` chooses the checkpoint; and answers to judge."""
        return {"loss": self.loss(batch, *outputs)}, outputs[0]

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training can change. Copying into them restores the learner."""
        tensors = self.state_dict(keep_vars=True).items()
        return {
            name: tensor.detach()
            for name, tensor in tensors
            if tensor.requires_grad or not isinstance(tensor, nn.Parameter)
        }


class Plain[Student: Trainable](Learner[Student]):
    """A student alone, with a loss on its outputs."""

    def __init__(self, student: Student, loss_of: Callable[[Tensor, Batch], Tensor]) -> None:
        super().__init__(student)
        self._loss_of = loss_of

    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor:
        return self._loss_of(outputs[0], batch)
