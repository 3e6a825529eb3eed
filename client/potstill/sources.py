"""Tells what must be uploaded from what the service can find by name."""

import os
import re
from collections.abc import Mapping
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


def plan(
    spec: Mapping[str, Any],
    teacher: StrPath,
    data: StrPath,
    eval_data: StrPath | None,
    student: StrPath | None,
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The spec's fields and the files to upload, both checked before any is sent."""
    fields, paths = dict(spec), {}
    given = {"teacher": teacher, "transfer_set": data, "eval_set": eval_data, "student": student}
    for role, source in given.items():
        if source is None:
            continue
        named = {"name": "pretrained"} if role == "student" else {}
        if Path(source).exists():
            paths[role] = Path(source)
        elif role in ("teacher", "student") and (kind := _kind_of_name(source)):
            named[kind] = str(source)
        else:
            raise InputError("no_such_file", f"{source} does not exist.")
        if isinstance(part := fields.get(role) or {}, Mapping):
            fields[role] = {**named, **part}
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
