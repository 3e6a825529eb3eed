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
_WHERE = ("file", "uri", "hub", "job", "ensemble")


def plan(
    spec: Mapping[str, Any],
    teacher: Teachers,
    data: StrPath | None,
    eval_data: StrPath | None,
    student: StrPath | None,
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The spec's fields and the files to upload, both checked before any is sent.

    In `spec`, a `file` that is a `Path` is uploaded too, unless an argument takes its place.
    """
    fields, paths = dict(spec), {}

    def placed(role: str, source: StrPath | None, options: Any) -> Any:
        if not isinstance(options := options or {}, Mapping):
            return options  # For validation to name.
        if source is None and not isinstance(source := options.get("file"), Path):
            return options
        named = {"name": "pretrained"} if role == "student" else {}
        if isinstance(source, str) and source.startswith("s3://"):
            named["uri"] = source
        elif Path(source).exists():
            paths[role] = Path(source)
        elif not role.endswith("_set") and (kind := _kind_of_name(source)):
            named[kind] = str(source)
        else:
            raise InputError("no_such_file", f"{source} does not exist.")
        return named | {name: value for name, value in options.items() if name not in _WHERE}

    shared = fields.get("teacher") or {}
    listed = shared.get("ensemble") if isinstance(shared, Mapping) else None
    members: Sequence[StrPath | None] = ()
    if not isinstance(teacher, str | os.PathLike | None):
        members, teacher = teacher, None
    elif teacher is None and isinstance(listed, list):
        members = [None] * len(listed)
    if members and isinstance(shared, Mapping):
        if len(options := listed or [{}] * len(members)) != len(members):
            message = f"There are {len(members)} teachers, and options for {len(options)}."
            raise InputError("invalid_request", message, "teacher.ensemble")
        each = [placed(f"teacher.ensemble.{at}", x, options[at]) for at, x in enumerate(members)]
        fields["teacher"] = {**shared, "ensemble": each}
    given = {"teacher": teacher, "transfer_set": data, "eval_set": eval_data, "student": student}
    for role, source in given.items():
        if source is not None or fields.get(role):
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
