"""One class for each row. Soft labels are logits."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from potstill.errors import InputError
from potstill.evidence import Evidence
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.report import Fidelity, Warning
from potstill.spec import KdMethod, TeacherModel
from potstill_engine.evidence import classes
from potstill_engine.tasks.base import Task
from potstill_engine.tasks.classes import Classes
from potstill_engine.teachers import Teacher

_SMALLEST_PROBABILITY = 1e-9
_LOW_AGREEMENT = 0.9
_LABEL_SMOOTHING = 0.05


class Classification(Task):
    name = "classification"
    default_method = KdMethod()
    output_name = "logits"

    def __init__(self, spec: TeacherModel, teacher: Teacher, outputs: Array) -> None:
        super().__init__(spec, teacher, outputs)
        self._probabilities = _are_probabilities(teacher, outputs)
        self._classes = Classes(spec, teacher.class_names, max(2, outputs.shape[1]))
        self.class_names = self._classes.names
        self.width = len(self._classes.names)
        if self._probabilities:
            self.notes.append("The teacher outputs probabilities; their logarithms are its logits.")

    def soft_labels(self, outputs: Array) -> Array:
        if outputs.shape[1] == 1:
            outputs = np.c_[1 - outputs, outputs] if self._probabilities else outputs * [-0.5, 0.5]
        if self._probabilities:
            outputs = np.log(np.maximum(outputs, _SMALLEST_PROBABILITY))
        logits = outputs[:, self._classes.kept]
        # A class that the teacher rules out with −inf would turn the loss into NaN.
        floor = logits.max(axis=1, keepdims=True) + np.log(_SMALLEST_PROBABILITY)
        return np.where(np.isneginf(logits), floor, logits)

    def read_labels(self, labels: Array) -> Array:
        return self._classes.indices(labels)

    def output_scaling(self, soft_labels: Array) -> tuple[Array, Array]:
        return np.zeros(self.width), np.ones(self.width)

    def centred(self, outputs: Tensor) -> Tensor:
        return outputs - outputs.mean(dim=1, keepdim=True)

    def residuals(self, student: Tensor, teacher: Tensor) -> Tensor:
        return self.centred(student - teacher)

    def fidelity(self, student: Array, teacher: Array) -> Fidelity:
        agreement = float(np.mean(student.argmax(axis=1) == teacher.argmax(axis=1)))
        log_q, log_p = (torch.from_numpy(x).double().log_softmax(dim=1) for x in (student, teacher))
        return Fidelity(
            agreement=agreement,
            agreement_interval=classes.wilson(agreement, len(student)),
            kl=max(0.0, float((log_p.exp() * (log_p - log_q)).sum(dim=1).mean())),
        )

    def errors(self, student: Array, teacher: Array) -> Array:
        return np.asarray(student.argmax(axis=1) != teacher.argmax(axis=1), np.float64)

    def disagreement(self, student: Array, teacher: Array) -> Array:
        distance = np.abs(classes.probabilities(student) - classes.probabilities(teacher)).sum(1)
        return np.asarray(distance * self.errors(student, teacher))

    def certainty(self, soft_labels: Array) -> Array:
        second, first = np.partition(soft_labels, -2, axis=1)[:, -2:].T
        return np.asarray(first - second)

    def as_outputs(self, labels: Array) -> Array:
        chosen = labels[:, None] == np.arange(self.width)
        return np.asarray(np.log(chosen * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / self.width))

    def describe(self, student: Array, teacher: Array) -> tuple[str, str]:
        ours, theirs = (
            f"{self._classes.names[row.argmax()]} ({row.max():.0%})"
            for row in classes.probabilities(np.stack([student, teacher]))
        )
        return ours, theirs

    def describe_label(self, label: Array) -> str:
        return self._classes.names[int(label)]

    def evidence(self, student: Array, teacher: Array, soft_labels: Array) -> Evidence:
        return Evidence(
            confusion=classes.confusion(student, teacher, self._classes.names),
            dark_knowledge=classes.dark_knowledge(soft_labels, self._classes.names),
            fallback=classes.fallback(student, teacher),
        )

    def chance(self, labels: Array) -> float:
        return float(np.bincount(labels.astype(int)).max() / len(labels))

    def quality(self, outputs: Array, labels: Array) -> dict[str, float]:
        return {
            "accuracy": float(np.mean(outputs.argmax(axis=1) == labels)),
            "calibration_error": classes.calibration_error(outputs, labels),
        }

    def warnings(self, fidelity: Fidelity, soft_labels: Iterable[Array]) -> list[Warning]:
        found = []
        if fidelity.agreement is not None and fidelity.agreement < _LOW_AGREEMENT:
            message = (
                f"The student agrees with the teacher on only {fidelity.agreement:.1%} of rows. "
                "Try a larger student, more rows, or a higher `training.effort`."
            )
            found.append(Warning(code="low_fidelity", message=message))
        chosen = np.unique(np.concatenate([np.unique(part.argmax(axis=1)) for part in soft_labels]))
        if len(chosen) == 1:
            message = (
                f"The teacher answers {self._classes.names[chosen[0]]!r} for every row, so "
                "agreement says little. Check that the rows are scaled as its training data was."
            )
            found.append(Warning(code="teacher_predicts_one_class", message=message))
        elif absent := [self._classes.names[at] for at in np.setdiff1d(range(self.width), chosen)]:
            message = (
                f"The teacher chose {len(absent):,} of its {self.width:,} classes for no training "
                f"row ({listed(absent)}), so the student has hardly learnt them. Add such rows to "
                "the transfer set, or leave the classes out with `teacher.classes`."
            )
            found.append(Warning(code="classes_missing", message=message))
        return found


def _are_probabilities(teacher: Teacher, outputs: Array) -> bool:
    """Judged by the values, which also catches a softmax that is spelt out in other operators."""
    outputs = outputs[np.isfinite(outputs).all(axis=1)]
    if teacher.outputs_logits and teacher.multi_label and outputs.shape[1] > 1:
        raise _multi_label()
    if teacher.outputs_logits or not len(outputs):
        return False
    if outputs.min() < -1e-4 or outputs.max() > 1 + 1e-4:
        return False
    if outputs.shape[1] == 1:
        return True
    if not teacher.multi_label and np.allclose(outputs.sum(axis=1), 1, atol=0.01):
        return True
    raise _multi_label()


def _multi_label() -> InputError:
    return InputError(
        "multi_label_teacher",
        "The teacher gives each output its own probability, as a multi-label model does, and a "
        "softmax would change their meaning. To copy them as values, set `task` to regression.",
        "teacher",
    )
