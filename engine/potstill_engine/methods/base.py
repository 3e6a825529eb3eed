from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor

from potstill.spec import MethodSpec
from potstill_engine.learner import Batch, Learner, Plain
from potstill_engine.recipe import Recipe
from potstill_engine.students import Brief, Student
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

Maker = Callable[[int], Student]
"""Makes a student that is ready to train. Each number gives other initial weights."""


@dataclass(frozen=True)
class Setting:
    """What a method is chosen for."""

    task: Task
    has_labels: bool
    default_temperature: float
    teacher: Teacher


class Method(ABC):
    spec: MethodSpec
    """With every value filled in."""
    uses_labels = False
    """Whether labelled rows are mixed into each batch."""
    taught = True
    """If not, the student sees only the labelled rows, with their labels as its soft labels."""
    reads_layers = False
    """If so, its learner is tried out before labelling, since that is what may refuse a layer."""
    rounds = 1
    """How many learners it trains, one after another."""

    @abstractmethod
    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """The loss of a student's `outputs` for `batch`."""

    def learners(self, make: Maker, brief: Brief) -> Iterator[Learner[Student]]:
        yield Plain(make(0), self.loss)

    def adjusted(self, recipe: Recipe, rows: int) -> Recipe:
        """The student's own recipe, as it suits this method on an epoch of `rows` rows."""
        return recipe
