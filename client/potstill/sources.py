"""Tells what must be uploaded from what the service can find by name."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from potstill.errors import InputError
from potstill.validation import check_before_upload

StrPath = str | os.PathLike[str]

_MODEL_SUFFIXES = {
    ".bin",
    ".ckpt",
    ".joblib",
    ".onnx",
    ".pkl",
    ".pt",
    ".pth",
    ".safetensors",
    ".zip",
}


Teachers = StrPath | Sequence[StrPath] | None


def plan(
    spec: Mapping[str, Any],
    teacher: Teachers,
    data: StrPath,
    eval_data: StrPath | None,
    student: StrPath | None,
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The spec's fields and the files to upload, both checked before any is sent."""
    fields, paths = dict(spec), {}

    def placed(role: str, source: StrPath, options: Any) -> Any:
        named = {"name": "pretrained"} if role == "student" else {}
        if Path(source).exists():
            paths[role] = Path(source)
        elif not role.endswith("_set") and (kind := _kind_of_name(source)):
            named[kind] = str(source)
        else:
            raise InputError("no_such_file", f"{source} does not exist.")
        return {**named, **options} if isinstance(options := options or {}, Mapping) else options

    if not isinstance(teacher, str | os.PathLike | None):
        shared = dict(fields.get("teacher") or {})
        options = shared.get("ensemble") or [{}] * len(teacher)
        if len(options) != len(teacher):
            message = f"There are {len(teacher)} teachers, and options for {len(options)}."
            raise InputError("invalid_request", message, "teacher.ensemble")
        members = [
            placed(f"teacher.ensemble.{at}", source, options[at])
            for at, source in enumerate(teacher)
        ]
        fields["teacher"], teacher = shared | {"ensemble": members}, None
    given = {"teacher": teacher, "transfer_set": data, "eval_set": eval_data, "student": student}
    for role, source in given.items():
        if source is not None:
            fields[role] = placed(role, source, fields.get(role))
    check_before_upload(fields, paths)
    return fields, paths


def _kind_of_name(source: StrPath) -> str | None:
    """A mistyped path must not fetch a stranger's model, so nothing like one is a hub name."""
    if not isinstance(source, str):
        return None
    if re.fullmatch(r"job_\w+", source):
        return "job"
    path = Path(source)
    is_path = path.parent.exists() or path.suffix in _MODEL_SUFFIXES
    return "hub" if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not is_path else None
