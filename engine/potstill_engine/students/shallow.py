"""The teacher with only its first layers."""

import copy
from dataclasses import replace

from potstill.errors import InputError
from potstill.spec import ShallowStudent
from potstill_engine.job import Job
from potstill_engine.pretrained import hugging_face
from potstill_engine.pretrained.text import TextModel
from potstill_engine.students.base import Brief
from potstill_engine.students.transformer import TransformerStudent, head_settings
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher
from potstill_engine.teachers.text import TextTeacher


class Shallow(TransformerStudent):
    @classmethod
    def check(cls, spec: ShallowStudent, teacher: Teacher, task: Task, job: Job) -> None:
        if not isinstance(teacher, TextTeacher):
            message = "`shallow` keeps layers of a transformer, and this teacher is not one."
            raise InputError("wrong_student", message, "student.name")
        depth = teacher.loaded.model.transformer.config.num_hidden_layers
        if (spec.layers or 1) > depth:
            message = f"The teacher has only {depth} layers."
            raise InputError("wrong_student", message, "student.layers")

    @classmethod
    def ladder(cls, spec: ShallowStudent, brief: Brief) -> list[ShallowStudent]:
        if not isinstance(brief.teacher, TextTeacher):
            return []
        depth = brief.teacher.loaded.model.transformer.config.num_hidden_layers
        return [ShallowStudent(layers=layers) for layers in range(1, max(2, depth))]

    def __init__(self, spec: ShallowStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher, TextTeacher)
        whole = brief.teacher.loaded.model
        layers = spec.layers or max(1, whole.transformer.config.num_hidden_layers // 2)
        head = head_settings(brief.task) if whole.pooling is None else {}
        kept = hugging_face.with_layers(whole.transformer, range(layers), head)
        model = TextModel(kept, copy.deepcopy(whole.pooling))
        super().__init__(brief, replace(brief.teacher.loaded, model=model))
        # The teacher's token vectors already suit its task, and are half of the weights.
        kept.get_input_embeddings().requires_grad_(False)
        self.spec = ShallowStudent(layers=layers)
