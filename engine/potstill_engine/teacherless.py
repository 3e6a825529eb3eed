"""What a student takes, where there is no teacher to say. The student and the data do."""

import numpy as np

from potstill import hub
from potstill.errors import InputError
from potstill.inputs import ArrayInput, ImageInput, Input, TableInput, TextInput
from potstill.inputs.table import STRING, Feature, TensorInput
from potstill.readers import arrays, tables, wrappers
from potstill.readers.data_file import DataFile
from potstill.readers.formats import identify
from potstill.readers.images import holds_images
from potstill.readers.numbers import number
from potstill.readers.table import MISSING, Table, as_text
from potstill.spec import PretrainedStudent
from potstill_engine import datasets
from potstill_engine.job import Job
from potstill_engine.pretrained import folders

_IMAGE_SIDE = 64
_MOST_CATEGORIES = 1000


def describe(job: Job) -> Input:
    student = job.spec.student
    if student and student.name in ("same", "shallow"):
        message = f"`{student.name}` is made from a teacher, and `mutual` has none."
        raise InputError("wrong_student", message, "student.name")
    with datasets.opened(job, "transfer_set") as file:
        is_images = holds_images(file)
        if not is_images and (
            found := _columnar(wrappers.unwrap(file), student.name if student else None)
        ):
            return found
    pretrained = student if isinstance(student, PretrainedStudent) else None
    if not is_images:
        return _text(job, pretrained or PretrainedStudent())
    if not pretrained:
        return ImageInput(size=(_IMAGE_SIDE, _IMAGE_SIDE), resize=_IMAGE_SIDE)
    from potstill_engine.students.pretrained_image import load

    return load(pretrained, job)[0].input


def _columnar(file: DataFile, student: str | None) -> Input | None:
    """None for text."""
    if identify(file.path) in ("npy", "npz"):
        rows, _ = arrays.read(file)
        # Students scale their inputs themselves, so whole numbers stay as they are.
        dtype = rows.dtype.name if rows.dtype.kind in "iu" else "float32"
        return ArrayInput(name="input", dtype=dtype, shape=list(rows.shape[1:]) or [1])
    if file.options.input or student not in (None, "mlp"):
        return None
    table = tables.read(file, [str(file.options.label)])
    positions = table.data_columns(file.options.label)
    if not positions:
        raise InputError("missing_column", "The table has no column but its labels.")
    features = _features(table, positions)
    if student is None and len(features) == 1 and features[0].dtype == STRING:
        return None
    names = [table.names[at] for at in positions]
    for name, feature in zip(names, features, strict=True):
        if len(feature.categories) > _MOST_CATEGORIES:
            message = f"The column {name!r} holds over {_MOST_CATEGORIES:,} different strings."
            raise InputError("wrong_type", f"{message} Drop it, or if it is text set `input`.")
    tensors = [
        TensorInput(name=n, dtype=f.dtype, shape=[1]) for n, f in zip(names, features, strict=True)
    ]
    return TableInput(columns=names, tensors=tensors, features=features)


def _features(table: Table, positions: list[int]) -> list[Feature]:
    """A column is of numbers if most of its cells are, so that a stray word is named as a fault."""
    numbers, words = np.zeros((2, len(positions)), int)
    seen: list[set[str]] = [set() for _ in positions]
    for block in table.blocks(positions):
        for at, column in enumerate(block.columns):
            cells = [c for c in map(str.strip, as_text(column)) if c.lower() not in MISSING]
            count = sum(number(cell) is not None for cell in cells)
            numbers[at], words[at] = numbers[at] + count, words[at] + len(cells) - count
            if len(seen[at]) <= _MOST_CATEGORIES:
                seen[at].update(cells)
    return [
        Feature(dtype="float32", takes_missing=True)
        if is_number
        else Feature(dtype=STRING, categories=sorted(cells))
        for is_number, cells in zip(numbers >= words, seen, strict=True)
    ]


def _text(job: Job, student: PretrainedStudent) -> TextInput:
    """The tokenizer of the pretrained student, or else of the catalogue's."""
    from potstill_engine.pretrained import hugging_face, tokenizers

    with folders.student(job, student, hub.SMALL_TEXT_MODEL) as (folder, _):
        config = hugging_face.read_config(folder, hugging_face.TEXT_TYPES)
        return tokenizers.describe(tokenizers.read(folder, config), config)
