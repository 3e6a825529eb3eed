"""The models that can be trained."""

from collections.abc import Sequence
from importlib import import_module

from potstill.errors import InputError
from potstill.spec import StudentSpec
from potstill_engine.job import Job
from potstill_engine.students.base import Brief, Encoded, Student
from potstill_engine.tasks import Task
from potstill_engine.teachers import WITH_LAYERS, Teacher

__all__ = ["Brief", "Encoded", "Student", "build", "check", "ladder"]

# By module and class, since some need libraries that take seconds to import.
_STUDENTS = {
    "cnn": "cnn.Cnn",
    "mlp": "mlp.Mlp",
    "mlp for table": "table_mlp.TableMlp",
    "pretrained": "pretrained_image.PretrainedImage",
    "pretrained for text": "pretrained_text.PretrainedText",
    "same": "same_mlp.SameMlp",
    "same for image": "same_image.SameImage",
    "same for text": "same_text.SameText",
    "shallow": "shallow.Shallow",
    "static": "static.Static",
    "text_cnn": "text_cnn.TextCnn",
}


def check(
    spec: StudentSpec, fitting: Sequence[str], teacher: Teacher, task: Task, job: Job
) -> None:
    """Refuse a student that cannot work. `fitting` names those that take the teacher's input."""
    if spec.name == "same" and not teacher.named_layers():
        message = "`same` rebuilds the teacher's architecture, and this teacher does not give one."
        raise InputError("wrong_student", f"{message} {WITH_LAYERS}", "student.name")
    if spec.name not in (*fitting, "same"):
        message = f"`{spec.name}` cannot take this teacher's input. Choose {', '.join(fitting)}."
        raise InputError("wrong_student", message, "student.name")
    _class_of(spec, teacher).check(spec, teacher, task, job)


def ladder(spec: StudentSpec, brief: Brief) -> Sequence[StudentSpec]:
    return _class_of(spec, brief.teacher).ladder(spec, brief)


def build(spec: StudentSpec, brief: Brief) -> Student:
    return _class_of(spec, brief.teacher)(spec, brief)


def _class_of(spec: StudentSpec, teacher: Teacher) -> type[Student]:
    path = _STUDENTS.get(f"{spec.name} for {teacher.input.kind}") or _STUDENTS[spec.name]
    module, name = path.split(".")
    found: type[Student] = getattr(import_module(f"{__name__}.{module}"), name)
    return found
