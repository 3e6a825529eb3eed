"""What the engine does differently for each kind of input."""

from potstill_engine.inputs.array import ArrayKind
from potstill_engine.inputs.base import InputKind
from potstill_engine.inputs.table import TableKind
from potstill_engine.teachers import Teacher

__all__ = ["InputKind", "kind_for"]

_KINDS: dict[str, type[InputKind]] = {"array": ArrayKind, "table": TableKind}


def kind_for(teacher: Teacher) -> InputKind:
    return _KINDS[teacher.input.kind](teacher)
