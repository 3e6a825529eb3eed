"""A small transformer that is already trained, with its own tokenizer."""

from potstill import hub
from potstill.errors import InputError
from potstill.inputs import TextInput
from potstill.spec import PretrainedStudent
from potstill_engine.job import Job
from potstill_engine.pretrained import folders, text
from potstill_engine.students.base import Brief
from potstill_engine.students.transformer import TransformerStudent, head_settings
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher


class PretrainedText(TransformerStudent):
    rate_by_width = 0.04

    @classmethod
    def check(cls, spec: PretrainedStudent, teacher: Teacher, task: Task, job: Job) -> None:
        if task.name == "embedding":
            message = "For embeddings, choose `static` or `shallow`."
            raise InputError("wrong_student", message, "student.name")
        _load(spec, task, job)

    def __init__(self, spec: PretrainedStudent, brief: Brief) -> None:
        taken = brief.teacher.input
        assert isinstance(taken, TextInput)
        loaded, pinned = _load(spec, brief.task, brief.job)
        loaded.input.texts, loaded.input.columns = taken.texts, taken.columns
        super().__init__(brief, loaded)
        self.spec = pinned


def _load(spec: PretrainedStudent, task: Task, job: Job) -> tuple[text.Loaded, PretrainedStudent]:
    with folders.student(job, spec, hub.SMALL_TEXT_MODEL) as (folder, pinned):
        return text.classifier(folder, job.order.limits, head_settings(task)), pinned
