"""Tables of numbers and categories."""

from potstill_engine.inputs.array import ArrayKind


class TableKind(ArrayKind):
    pass
