"""A trial is one student trained one way. A plain job has one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import potstill
from potstill.spec import StudentSpec, Training
from potstill_engine import students
from potstill_engine.judge import Judge
from potstill_engine.methods import Method
from potstill_engine.recipe import Recipe
from potstill_engine.seeds import seed_torch
from potstill_engine.sources import CachedSource
from potstill_engine.tasks import Task


@dataclass(frozen=True)
class Trial:
    number: int
    task: Task
    student: students.Student
    method: Method
    training: Training
    source: CachedSource
    judge: Judge
    recipe: Recipe
    settings: dict[str, Any]
    """Every value that decides the result, whether the user chose it or the engine did."""

    @property
    def key(self) -> str:
        """Names its checkpoint, which is of no use to an engine that would choose otherwise."""
        decided = repr((potstill.__version__, self.number, self.settings, self.recipe))
        return hashlib.sha256(decided.encode()).hexdigest()[:16]


def build(brief: students.Brief, spec: StudentSpec, training: Training) -> students.Student:
    seed_torch("initial weights", training.seed)
    return students.build(spec, brief)


def set_up(
    brief: students.Brief,
    number: int,
    student: students.Student,
    method: Method,
    training: Training,
) -> Trial:
    job = brief.job
    student.start(brief)
    source = CachedSource(
        brief.material,
        student,
        use_labels=method.uses_labels,
        seed=training.seed,
        device=job.order.device,
    )
    recipe = student.recipe(training.effort).overridden(training, len(source), job.order.device)
    chosen = {
        "epochs": training.epochs or round(recipe.steps * recipe.batch_size / len(source), 2),
        "batch_size": recipe.batch_size,
        "learning_rate": recipe.learning_rate,
        "precision": "bf16" if recipe.bf16 else "fp32",
        "synthetic_rows": len(brief.material.synthetic),
    }
    judge = Judge(brief.task, brief.material)
    pinned = {"hub": job.spec.teacher.hub, "revision": brief.teacher.commit}
    settings = {
        **({"teacher": pinned} if brief.teacher.commit else {}),
        **describe(student, method),
        "training": training.model_dump(mode="json", exclude_none=True) | chosen,
    }
    return Trial(number, brief.task, student, method, training, source, judge, recipe, settings)


def describe(student: students.Student, method: Method) -> dict[str, Any]:
    return {
        "student": student.spec.model_dump(mode="json", exclude_none=True, exclude={"file"}),
        "method": method.spec.model_dump(mode="json"),
    }
