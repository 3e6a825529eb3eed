"""`student.json`: all that a program needs, beside `student.onnx`, to run a student."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from potstill.errors import InputError
from potstill.inputs import Input
from potstill.spec import LANGUAGE_TASKS, TaskName

MANIFEST = "student.json"
MODEL = "student.onnx"
INT8 = "student.int8.onnx"
WEIGHTS = "student.safetensors"


class Manifest(BaseModel):
    format: Literal[1] = 1
    task: TaskName
    architecture: dict[str, Any]
    preprocessing: Input
    labels: list[str] | None
    """Class names, in the order of the output's columns."""
    provenance: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        missing = f"This is not a student: it needs both {MANIFEST} and {MODEL}."
        incomplete = InputError("not_a_student", f"{missing} Use a job's student.zip.")
        if not (folder / MANIFEST).is_file():
            raise incomplete
        try:
            manifest = cls.model_validate_json((folder / MANIFEST).read_bytes())
        except ValidationError as error:
            message = f"{MANIFEST} is damaged, or was written by a newer Potstill."
            raise InputError("not_a_student", message) from error
        if manifest.task not in LANGUAGE_TASKS and not (folder / MODEL).is_file():
            raise incomplete
        return manifest
