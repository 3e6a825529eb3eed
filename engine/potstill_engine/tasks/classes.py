"""A teacher's class names, the ones to keep, and a user's labels matched to them."""

import re

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.readers.table import MISSING
from potstill.spec import TeacherModel

_NO_LABEL = MISSING | {"-1"}


class Classes:
    def __init__(self, spec: TeacherModel, own_names: list[str] | None, count: int) -> None:
        self._all = spec.labels or own_names or [str(index) for index in range(count)]
        if len(self._all) != count:
            raise InputError(
                "wrong_class_count",
                f"There are {len(self._all)} class names, and the teacher scores {count} classes.",
                "teacher.labels" if spec.labels else "teacher",
            )
        self._own = own_names or []
        self.kept = [self._kept(wanted) for wanted in spec.classes or range(count)]
        """The teacher's output columns that the student learns, in the teacher's order."""
        if len(set(self.kept)) < len(self.kept):
            raise InputError("unknown_class", "A class is named twice.", "teacher.classes")
        self.kept.sort()
        self.names = [self._all[column] for column in self.kept]

    def indices(self, labels: Array) -> Array:
        """Each label's position in `names`, or NaN for a row without one."""
        if labels.size != len(labels):
            message = f"The labels have shape {labels.shape}. Give one class for each row"
            raise InputError("wrong_shape", f"{message}, not one-hot columns.", "label")
        values, first_rows, rows = np.unique(labels.ravel(), return_index=True, return_inverse=True)
        positions = np.full(len(values), np.nan, np.float32)
        for at, value in enumerate(values.tolist()):
            text = _text(value)
            column = self._column(text)
            if column in self.kept:
                positions[at] = self.kept.index(column)
            elif column is not None or _plain(text) not in _NO_LABEL:
                raise InputError(
                    "unknown_label",
                    f"Row {first_rows[at]} (counting from 0) has the label {text!r}, which is not "
                    f"one of the classes: {listed(self.names)}. `teacher.labels` names them.",
                    "label",
                )
        matched: Array = positions[rows]
        return matched

    def _column(self, label: str) -> int | None:
        """By name. A number counts as an index only if no class is named by a number."""
        for names in (self._all, self._own):
            if label in names:
                return names.index(label)
            alike = [at for at, name in enumerate(names) if _plain(name) == _plain(label)]
            if len(alike) == 1:
                return alike[0]
        numbered = any(_plain(name).lstrip("-").isdecimal() for name in (*self._all, *self._own))
        index = _plain(label)
        if not numbered and index.isdecimal() and int(index) < len(self._all):
            return int(index)
        return None

    def _kept(self, wanted: int | str) -> int:
        if isinstance(wanted, int) and 0 <= wanted < len(self._all):
            return wanted
        if wanted in self._all:
            return self._all.index(str(wanted))
        raise InputError(
            "unknown_class",
            f"The teacher has no class {wanted!r}. Its {len(self._all)} classes are: "
            f"{listed(self._all)}.",
            "teacher.classes",
        )


def named_by(labels: Array) -> list[str]:
    """The classes that a user's labels name, where no teacher does. Numbers go by their value."""
    spelt = {_plain(text): text.strip() for text in map(_text, np.unique(labels).tolist())}
    names = [plain for plain in spelt if plain not in MISSING]
    if len(names) > 2 and "-1" in names:
        names.remove("-1")
    if all(re.fullmatch(r"-?\d+", name) for name in names):
        return sorted(names, key=int)
    return sorted(spelt[name] for name in names)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _plain(label: str) -> str:
    """One spelling for what is the same label: ` Cat` and `cat`; `1.0`, `True` and `1`."""
    label = label.strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(label, label))
    except ValueError:
        return label
    return str(int(number)) if number.is_integer() else label
