"""What the engine does differently for each kind of input."""

from potstill.inputs import ArrayInput
from potstill.inputs.pixels import is_image
from potstill_engine.inputs.array import ArrayKind
from potstill_engine.inputs.base import InputKind
from potstill_engine.inputs.image import ImageKind
from potstill_engine.inputs.table import TableKind
from potstill_engine.inputs.text import TextKind
from potstill_engine.teachers import Teacher

__all__ = ["InputKind", "kind_for"]

_KINDS: dict[str, type[InputKind]] = {
    "array": ArrayKind,
    "image": ImageKind,
    "table": TableKind,
    "text": TextKind,
}


def kind_for(teacher: Teacher) -> InputKind:
    holds_images = isinstance(teacher.input, ArrayInput) and is_image(teacher.input.shape)
    return _KINDS["image" if holds_images else teacher.input.kind](teacher)
