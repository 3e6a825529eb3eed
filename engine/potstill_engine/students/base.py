from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from potstill.inputs import Input
from potstill.limits import Limits
from potstill.readers.data_file import Array
from potstill.spec import Effort, StudentSpec
from potstill_engine.material import Material
from potstill_engine.recipe import Recipe
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher


@dataclass(frozen=True)
class Brief:
    """What a student is built for."""

    teacher: Teacher
    task: Task
    material: Material
    limits: Limits


@dataclass(frozen=True)
class Exported:
    """A trained student in the form that is shipped."""

    onnx: bytes
    weights: dict[str, Tensor]
    architecture: dict[str, Any]
    input: Input


class Student(nn.Module, ABC):
    spec: StudentSpec
    """With every size filled in."""

    def encode(self, rows: Array) -> Tensor:
        """Rows as the input of `forward`."""
        return torch.from_numpy(rows)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @abstractmethod
    def recipe(self, effort: Effort) -> Recipe:
        """How to train it, unless the user says otherwise."""

    @abstractmethod
    def export(self) -> Exported: ...
