"""Pydantic's validation errors, reworded for the person who wrote the spec."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, get_args

from pydantic import ValidationError

from potstill.errors import InputError
from potstill.spec import Spec, SpecPart

_TAGGED_UNIONS = ("architecture", "method", "student")


def parse_spec(value: Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate(value)
    except ValidationError as error:
        raise explain(error.errors()) from None


def with_files(fields: Mapping[str, Any], file_ids: Mapping[str, str]) -> Spec:
    """The spec that has these `fields`, and these files in the fields that they are named by."""
    filled = dict(fields)
    for role, file_id in file_ids.items():
        filled = _with_file(filled, role.split("."), file_id)
    return parse_spec(filled)


def _with_file(part: Any, path: list[str], file_id: str) -> Any:
    """A copy. A part of the wrong type is left for validation to name."""
    if isinstance(part, list) and path and path[0].isdecimal():
        return [
            _with_file(each, path[1:], file_id) if str(at) == path[0] else each
            for at, each in enumerate(part)
        ]
    if not isinstance(part, Mapping):
        return part
    if not path:
        return {**part, "file": file_id}
    return {**part, path[0]: _with_file(part.get(path[0]) or {}, path[1:], file_id)}


def check_before_upload(fields: Mapping[str, Any], roles: Iterable[str]) -> None:
    with_files(fields, dict.fromkeys(roles, "pending"))


def explain(errors: Iterable[Mapping[str, Any]]) -> InputError:
    """One error that lists every problem, unknown fields first: they often cause the others."""
    ordered = sorted(errors, key=lambda error: error["type"] != "extra_forbidden")[:20]
    problems = [(_path(error), _reason(error)) for error in ordered]
    message = "; ".join(f"{path}: {reason}" if path else reason for path, reason in problems)
    return InputError("invalid_request", message, problems[0][0] or None)


def _path(error: Mapping[str, Any]) -> str:
    """Pydantic's location, without the labels that it adds for the branches of a union."""
    *parents, last = error["loc"] or [""]
    steps = [
        step
        for before, step in pairwise([None, *parents])
        if before not in _TAGGED_UNIONS and not _is_type_label(step)
    ]
    # The last step of a missing or unknown field is its name, whatever that looks like.
    is_label = _is_type_label(last) or (parents and parents[-1] in _TAGGED_UNIONS)
    if error["type"] in ("missing", "extra_forbidden") or not is_label:
        steps.append(last)
    return ".".join(map(str, steps))


def _is_type_label(step: object) -> bool:
    return step in ("int", "float", "str") or str(step).startswith(
        ("constrained-", "list[", "tuple[")
    )


def _reason(error: Mapping[str, Any]) -> str:
    if error["type"] != "extra_forbidden":
        return str(error["msg"]).removeprefix("Value error, ")
    *parents, field = error["loc"]
    known = _fields_under(parents)
    if field in known:
        return "this field does not apply here"
    close = get_close_matches(str(field), known, n=1, cutoff=0.7)
    if close:
        return f"unknown field; did you mean `{close[0]}`?"
    homes = [f"`{name}`" for name in Spec.model_fields if field in _fields_under([name])]
    return f"unknown field; it belongs in {' or '.join(homes)}" if homes else "unknown field"


def _fields_under(location: Iterable[str | int]) -> set[str]:
    """The fields of every part that may stand at `location`."""
    parts: list[type[SpecPart]] = [Spec]
    for step in map(str, location):
        fields = [part.model_fields[step] for part in parts if step in part.model_fields]
        parts = [part for field in fields for part in _parts_in(field.annotation)] or parts
    return {name for part in parts for name in part.model_fields}


def _parts_in(annotation: Any) -> Iterator[type[SpecPart]]:
    if isinstance(annotation, type) and issubclass(annotation, SpecPart):
        yield annotation
    for inner in get_args(annotation):
        yield from _parts_in(inner)
