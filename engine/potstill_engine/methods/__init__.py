"""The ways in which a student of rows can learn. Language models have their own."""

from collections.abc import Callable
from typing import Any

from potstill.errors import InputError
from potstill.spec import MethodSpec, SameStudent, ShallowStudent, StudentSpec
from potstill_engine.methods.attention import Attention
from potstill_engine.methods.base import Method, Setting
from potstill_engine.methods.born_again import BornAgain
from potstill_engine.methods.cosine import Cosine
from potstill_engine.methods.distilbert import DistilBert
from potstill_engine.methods.fitnets import FitNets
from potstill_engine.methods.kd import Kd
from potstill_engine.methods.labels_only import LabelsOnly
from potstill_engine.methods.logits import Logits
from potstill_engine.methods.mutual import Mutual
from potstill_engine.methods.relational import Relational

__all__ = ["Method", "Setting", "build", "own_student"]

_METHODS: dict[str, Callable[[Any, Setting], Method]] = {
    "attention": Attention,
    "born_again": BornAgain,
    "cosine": Cosine,
    "distilbert": DistilBert,
    "fitnets": FitNets,
    "kd": Kd,
    "labels_only": LabelsOnly,
    "logits": Logits,
    "mutual": Mutual,
    "relational": Relational,
}
_OWN_STUDENTS: dict[str, StudentSpec] = {
    "born_again": SameStudent(),
    "distilbert": ShallowStudent(),
}


def build(spec: MethodSpec, setting: Setting) -> Method:
    """Raises `InputError` if the method does not fit, so call it before any long work."""
    if spec.name not in _METHODS:
        message = f"`{spec.name}` is for causal language models, and this is {setting.task.name}."
        raise InputError("wrong_method", f"{message} Leave `method` out.", "method.name")
    return _METHODS[spec.name](spec, setting)


def own_student(spec: MethodSpec | None) -> StudentSpec | None:
    """The only kind of student that the method is for, if there is one."""
    return _OWN_STUDENTS.get(spec.name) if spec else None
