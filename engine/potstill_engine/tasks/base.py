from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
from torch import Tensor

from potstill.evidence import Evidence
from potstill.readers.data_file import Array
from potstill.report import Fidelity, Warning
from potstill.spec import MethodSpec, TaskName, TeacherModel
from potstill_engine.teachers import Teacher


class Task(ABC):
    name: TaskName
    default_method: MethodSpec
    output_name: str
    """What the student's first output is called."""
    width: int
    """Columns in a soft label, and in the student's output."""
    class_names: list[str] | None = None
    takes_labels = True
    unit_length = False
    """Whether every output is a vector of length 1."""

    def __init__(self, spec: TeacherModel, teacher: Teacher, outputs: Array) -> None:
        """`outputs` are the teacher's, for a sample of the transfer set."""
        self.notes: list[str] = []

    @abstractmethod
    def soft_labels(self, outputs: Array) -> Array:
        """What the student should answer, given the teacher's raw outputs."""

    @abstractmethod
    def read_labels(self, labels: Array) -> Array:
        """A user's labels as float targets, with NaN for a row that has none."""

    @abstractmethod
    def output_scaling(self, soft_labels: Array) -> tuple[Array, Array]:
        """A centre and a scale for each output, so that a student can work near 0 and 1."""

    def centred(self, outputs: Tensor) -> Tensor:
        """Without any part that has no meaning."""
        return outputs

    @abstractmethod
    def residuals(self, student: Tensor, teacher: Tensor) -> Tensor:
        """The part of the difference between two outputs that matters."""

    @abstractmethod
    def fidelity(self, student: Array, teacher: Array) -> Fidelity: ...

    @abstractmethod
    def errors(self, student: Array, teacher: Array) -> Array:
        """One for each row, whose mean is 1 less the fidelity."""

    def disagreement(self, student: Array, teacher: Array) -> Array:
        """How strongly the two differ on each row. 0 where they agree."""
        return self.errors(student, teacher)

    def certainty(self, soft_labels: Array) -> Array | None:
        """How sure the teacher is of each row, where that tells how hard the row is to copy."""
        return None

    def as_outputs(self, labels: Array) -> Array:
        """What a model would answer that knew these labels."""
        return labels

    def describe(self, student: Array, teacher: Array) -> tuple[str, str]:
        """The two outputs for one row, for a person."""
        return self.describe_label(student), self.describe_label(teacher)

    def describe_label(self, label: Array) -> str:
        return ", ".join(f"{value:.5g}" for value in np.ravel(label)[:8])

    def evidence(self, student: Array, teacher: Array, soft_labels: Array) -> Evidence:
        """What only this task can show. `soft_labels` are some of the transfer set's."""
        return Evidence()

    def chance(self, labels: Array) -> float:
        """The `quality` of the best answer that ignores its input."""
        return 0

    @abstractmethod
    def quality(self, outputs: Array, labels: Array) -> dict[str, float]:
        """How good a model is on labelled rows, as fields of its figures in the report."""

    @abstractmethod
    def warnings(self, fidelity: Fidelity, soft_labels: Iterable[Array]) -> list[Warning]:
        """What is wrong with a result, given the training rows' soft labels in pieces."""
