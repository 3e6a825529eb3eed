from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from potstill.spec import MethodSpec
from potstill_engine.tasks import Task


@dataclass(frozen=True)
class Setting:
    """What a method is chosen for."""

    task: Task
    has_labels: bool
    default_temperature: float


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    soft_labels: Tensor
    labels: Tensor | None = None
    """The user's labels, for the last `len(labels)` rows."""


class Method(ABC):
    spec: MethodSpec
    """With every value filled in."""
    uses_labels = False

    @abstractmethod
    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The loss of a student's `outputs` for `batch`."""
