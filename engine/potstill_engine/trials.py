"""A trial is one student trained one way. A plain job has one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import potstill
from potstill.spec import MethodSpec, Training
from potstill_engine.judge import Judge
from potstill_engine.learner import Learner, Trainable
from potstill_engine.recipe import Recipe
from potstill_engine.sources import Source

# Raise this whenever a checkpoint's tensors get other names.
_CHECKPOINT_FORMAT = 2


@dataclass(frozen=True)
class Trial:
    number: int
    learner: Learner[Any]
    source: Source
    judge: Judge
    recipe: Recipe
    settings: dict[str, Any]
    """Every value that decides the result, whether the user chose it or the engine did."""

    @property
    def key(self) -> str:
        """Names its checkpoint, which is of no use to an engine that would choose otherwise."""
        decided = potstill.__version__, _CHECKPOINT_FORMAT, self.number, self.settings, self.recipe
        return hashlib.sha256(repr(decided).encode()).hexdigest()[:16]


def describe(student: Trainable, method: MethodSpec, **chosen: object) -> dict[str, Any]:
    return {
        "student": student.spec.model_dump(mode="json", exclude_none=True, exclude={"file"}),
        "method": method.model_dump(mode="json", exclude_none=True) | chosen,
    }


def schedule(training: Training, recipe: Recipe, rows: int) -> dict[str, Any]:
    """`training`, with what the engine chose for an epoch of `rows` rows."""
    return training.model_dump(mode="json", exclude_none=True) | {
        "epochs": training.epochs or round(recipe.steps * recipe.batch_size / rows, 2),
        "batch_size": recipe.batch_size,
        "learning_rate": recipe.learning_rate,
        "precision": "bf16" if recipe.bf16 else "fp32",
    }
