"""What differs between classification, regression and embedding, one object for each."""

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.spec import LANGUAGE_TASKS, TaskName
from potstill_engine.job import Job
from potstill_engine.tasks.base import Task
from potstill_engine.tasks.classification import Classification
from potstill_engine.tasks.embedding import Embedding
from potstill_engine.tasks.regression import Regression
from potstill_engine.teachers import Teacher

__all__ = ["Task", "choose"]

_TASKS: dict[TaskName, type[Task]] = {
    "classification": Classification,
    "regression": Regression,
    "embedding": Embedding,
}


def choose(job: Job, teacher: Teacher, outputs: Array) -> Task:
    """The task, from the spec, the teacher's file, or else its `outputs` for some rows."""
    spec = job.spec
    name = spec.task or teacher.task
    if spec.task and teacher.task and spec.task != teacher.task:
        message = f"`task` is {spec.task}, but this teacher does {teacher.task}. Leave `task` out."
        raise InputError("wrong_task", message, "task")
    if name in LANGUAGE_TASKS:
        message = f"`task` is {name}, and this teacher is not a Hugging Face language model."
        raise InputError("wrong_task", message, "task")
    if name is None and outputs.shape[1] == 1:
        raise InputError(
            "ambiguous_task",
            "The teacher has one output column, which could be a value or a score for one of two "
            "classes. Set `task` to regression or classification.",
            "task",
        )
    task = _TASKS[name or "classification"](job.teacher, teacher, outputs)
    if name is None:
        task.notes.append(
            f"The teacher's {outputs.shape[1]} output columns were taken to be classes. "
            "If they are values, set `task` to regression."
        )
    return task
