"""A trial is one student trained one way. A plain job has one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import potstill
from potstill.spec import StudentSpec
from potstill_engine import students
from potstill_engine.job import Job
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
    source: CachedSource
    recipe: Recipe
    settings: dict[str, Any]
    """Every value that decides the result, whether the user chose it or the engine did."""

    @property
    def key(self) -> str:
        """Names its checkpoint, which is of no use to an engine that would choose otherwise."""
        decided = repr((potstill.__version__, self.number, self.settings, self.recipe))
        return hashlib.sha256(decided.encode()).hexdigest()[:16]


def set_up(
    job: Job, brief: students.Brief, number: int, spec: StudentSpec, method: Method
) -> Trial:
    training = job.spec.training
    seed_torch("initial weights", training.seed)
    student = students.build(spec, brief)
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
    pinned = {"hub": job.spec.teacher.hub, "revision": brief.teacher.commit}
    settings = {
        **({"teacher": pinned} if brief.teacher.commit else {}),
        "student": student.spec.model_dump(mode="json", exclude_none=True, exclude={"file"}),
        "method": method.spec.model_dump(mode="json"),
        "training": training.model_dump(mode="json", exclude_none=True) | chosen,
    }
    return Trial(number, brief.task, student, method, source, recipe, settings)
