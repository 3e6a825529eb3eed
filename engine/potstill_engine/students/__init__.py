"""The models that can be trained."""

from collections.abc import Callable
from typing import Any

from potstill.spec import StudentSpec
from potstill_engine.students.base import Brief, Student
from potstill_engine.students.mlp import Mlp

__all__ = ["Brief", "Student", "build"]

_STUDENTS: dict[str, Callable[[Any, Brief], Student]] = {"mlp": Mlp}


def build(spec: StudentSpec, brief: Brief) -> Student:
    return _STUDENTS[spec.name](spec, brief)
