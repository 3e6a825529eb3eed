from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from potstill.readers.data_file import Array
from potstill.spec import Effort, StudentSpec
from potstill_engine.job import Job
from potstill_engine.rows import Rows
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

Synthesiser = Callable[[int, np.random.Generator], Array]
"""Makes that many new rows."""

_SKETCH_WIDTH = 512
_MAX_SHARD_ROWS = 4096
_MAX_SHARD_BYTES = 32 << 20


class InputKind(ABC):
    default_student: StudentSpec
    students: tuple[str, ...] = ("mlp",)
    """The names of those that can take this input."""
    sketch_has_units = True
    """Whether the columns of `sketch` must be standardised before they are compared."""
    default_temperature = 2.0

    def __init__(self, teacher: Teacher) -> None:
        self.teacher = teacher

    def choose_student(self, job: Job, task: Task, named: StudentSpec | None) -> None:
        """The one `named` or the default, on which the number of rows worth labelling depends."""
        self.student = named or self.default_student

    @property
    def families(self) -> list[StudentSpec]:
        """The students whose sizes a goal searches, the cheapest first."""
        return [self.default_student]

    def show(self, row: Array) -> tuple[str, str | None]:
        """One row for a person: as text, and as a PNG in base 64 if it is a picture."""
        return ", ".join(f"{value:.4g}" for value in row.ravel()[:100].astype(float)), None

    def sketch(self, rows: Array) -> Array:
        """A few numbers for each row, which are near for rows that are alike."""
        flat = rows.reshape(len(rows), -1)
        return flat[:, :: 1 + flat.shape[1] // _SKETCH_WIDTH].astype(np.float64)

    def most_rows(self, effort: Effort, rows: Rows) -> int | None:
        """How many real rows are worth labelling and training on, if not all."""
        return None

    def shard_rows(self, rows: Rows) -> int:
        """How many rows to label and cache at a time."""
        return max(1, min(_MAX_SHARD_ROWS, _MAX_SHARD_BYTES // rows.row_bytes))

    @abstractmethod
    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        """How many synthetic rows are worth labelling."""

    @abstractmethod
    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        """Makes rows like `rows[sources]`, from those alone."""
