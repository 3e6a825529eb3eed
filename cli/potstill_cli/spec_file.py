"""A job's spec in a YAML or JSON file."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from potstill.errors import InputError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would keep the later of two equal keys, and silently drop a setting."""
        names = [key.value for key, _ in node.value]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise yaml.MarkedYAMLError(
                problem=f"`{twice}` is given twice", problem_mark=node.start_mark
            )
        return super().construct_mapping(node, deep)


def read(path: Path) -> dict[str, Any]:
    """A `file` that is not an upload's id becomes a `Path`, from the folder of the spec."""
    try:
        spec = yaml.load(path.read_text("utf-8-sig"), _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError("invalid_spec", f"{path} is not YAML in UTF-8: {reason}") from None
    if not isinstance(spec, dict):
        raise InputError("invalid_spec", f"{path} must hold the spec's fields, such as `teacher:`.")
    parts = [spec.get(role) for role in ("teacher", "transfer_set", "eval_set", "student")]
    members = parts[0].get("ensemble") if isinstance(parts[0], dict) else None
    for part in parts + (members if isinstance(members, list) else []):
        name = part.get("file") if isinstance(part, dict) else None
        if part and isinstance(name, str) and not re.fullmatch(r"file_[0-9a-f]{26}", name):
            part["file"] = path.parent / os.path.expanduser(name)  # noqa: PTH111
    return spec
