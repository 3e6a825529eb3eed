"""What a search needs, whatever its students are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from potstill.spec import StudentSpec, Training
from potstill_engine.job import Job
from potstill_engine.judge import Estimate, Judge
from potstill_engine.learner import Trainable
from potstill_engine.trials import Trial


@dataclass(frozen=True)
class Candidate[Method]:
    """What a job might train."""

    student: StudentSpec
    method: Method
    training: Training


class Product(ABC):
    """A student as it would ship."""

    size: int
    """In bytes."""

    @property
    def bytes_at_least(self) -> int:
        """Where there is an 8-bit model, its size."""
        return self.size

    @abstractmethod
    def latency_ms(self) -> float: ...

    def estimate_int8(self, judge: Judge) -> Estimate:
        raise NotImplementedError


class Workshop[Made: Product](ABC):
    """Turns candidates into trials, and students into products."""

    job: Job
    teacher_parameters: int

    @abstractmethod
    def build(self, candidate: Candidate[Any]) -> Trainable:
        """Its student, untrained. This must stay cheap."""

    @abstractmethod
    def trials(self, candidate: Candidate[Any], first: int) -> Iterator[Trial]:
        """Numbered from `first`. Each is trained before the next is made, and the last ships."""

    @abstractmethod
    def product(self, student: Any) -> Made: ...

    @abstractmethod
    def sizes(self, family: StudentSpec) -> Sequence[StudentSpec]:
        """Those that a goal searches."""

    def ladders(
        self, named: list[Candidate[Any]], families: list[StudentSpec]
    ) -> list[list[Candidate[Any]]]:
        """Runs of candidates that differ only in size, so that a larger one should do no worse."""
        spec = self.job.spec
        if spec.sweep:
            by_size = all(p.startswith("student.") and p != "student.name" for p in spec.sweep)
            return [named] if by_size else [[candidate] for candidate in named]
        is_sized = spec.student and spec.student.model_dump(exclude_none=True, exclude={"name"})
        if not spec.goal or is_sized:
            return [named]
        sizes = map(self.sizes, [spec.student] if spec.student else families)
        return [[replace(named[0], student=size) for size in each] for each in sizes if each]
