"""Pydantic's validation errors, reworded for the person who wrote the spec."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from potstill.errors import InputError
from potstill.spec import Spec, SpecPart


def parse_spec(value: Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate(value)
    except ValidationError as error:
        raise explain(error.errors()) from None


def with_files(fields: Mapping[str, Any], file_ids: Mapping[str, str]) -> Spec:
    """The spec that has these `fields`, and these files in the fields that they are named by."""
    parts = {}
    for role, file_id in file_ids.items():
        part = fields.get(role) or {}
        parts[role] = {**part, "file": file_id} if isinstance(part, Mapping) else part
    return parse_spec({**fields, **parts})


def check_before_upload(fields: Mapping[str, Any], roles: Iterable[str]) -> None:
    with_files(fields, dict.fromkeys(roles, "pending"))


def explain(errors: Iterable[Mapping[str, Any]]) -> InputError:
    """One error that lists every problem, unknown fields first: they often cause the others."""
    ordered = sorted(errors, key=lambda error: error["type"] != "extra_forbidden")[:20]
    problems = [(_path(error["loc"]), _reason(error)) for error in ordered]
    message = "; ".join(f"{path}: {reason}" if path else reason for path, reason in problems)
    return InputError("invalid_request", message, problems[0][0] or None)


def _path(location: tuple[str | int, ...]) -> str:
    # Pydantic puts the chosen `name` of a student or method into the path; users never wrote it.
    if len(location) > 2 and location[0] in ("student", "method") and location[1] in _names():
        location = (location[0], *location[2:])
    return ".".join(map(str, location))


def _reason(error: Mapping[str, Any]) -> str:
    if error["type"] != "extra_forbidden":
        return str(error["msg"]).removeprefix("Value error, ")
    field = str(error["loc"][-1])
    known = {name for part in _parts(SpecPart) for name in part.model_fields}
    if field in known:
        return "this field does not apply here"
    close = get_close_matches(field, known, n=1, cutoff=0.7)
    return f"unknown field; did you mean `{close[0]}`?" if close else "unknown field"


def _names() -> set[str]:
    named = (part for part in _parts(SpecPart) if "name" in part.model_fields)
    return {part.model_fields["name"].default for part in named}


def _parts(base: type[SpecPart]) -> Iterator[type[SpecPart]]:
    for part in base.__subclasses__():
        yield part
        yield from _parts(part)
