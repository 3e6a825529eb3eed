"""One or more values for each row. Soft labels are the teacher's own values."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.numbers import Numbers
from potstill.report import Fidelity, Warning
from potstill.spec import LogitsMethod, TeacherModel
from potstill_engine.tasks.base import Task
from potstill_engine.teachers import Teacher

_LOW_R2 = 0.9


class Regression(Task):
    name = "regression"
    default_method = LogitsMethod()
    output_name = "values"

    def __init__(self, spec: TeacherModel, teacher: Teacher, outputs: Array) -> None:
        super().__init__(spec, teacher, outputs)
        for option in ("labels", "classes"):
            if getattr(spec, option):
                message = f"`teacher.{option}` is for classifiers, and this is regression."
                raise InputError("wrong_task", message, f"teacher.{option}")
        self.width = outputs.shape[1]
        self._scale = torch.ones(self.width)

    def soft_labels(self, outputs: Array) -> Array:
        return outputs

    def read_labels(self, labels: Array) -> Array:
        if labels.dtype.kind == "U" and labels.ndim == 1:
            labels = _parsed(labels)
        if labels.dtype.kind not in "biuf" or labels.size != len(labels) * self.width:
            raise InputError(
                "wrong_shape",
                f"The labels are {labels.dtype} with shape {labels.shape}. "
                f"Give {self.width} number(s) for each row, as the teacher does.",
                "label",
            )
        values = labels.reshape(len(labels), self.width).astype(np.float32)
        return np.where(np.isfinite(values), values, np.nan)

    def output_scaling(self, soft_labels: Array) -> tuple[Array, Array]:
        spread = soft_labels.std(axis=0, dtype=np.float64)
        scale = np.where(spread > 0, spread, 1)
        self._scale = torch.from_numpy(scale).float()
        return soft_labels.mean(axis=0, dtype=np.float64), scale

    def residuals(self, student: Tensor, teacher: Tensor) -> Tensor:
        # In units of each output's spread, so that one in dollars cannot drown one in metres.
        self._scale = self._scale.to(student.device)
        return (student - teacher) / self._scale

    def fidelity(self, student: Array, teacher: Array) -> Fidelity:
        errors = student.astype(np.float64) - teacher
        return Fidelity(
            r2=_r2(student, teacher),
            rmse=float(np.sqrt(np.mean(errors**2))),
            mae=float(np.mean(np.abs(errors))),
        )

    def errors(self, student: Array, teacher: Array) -> Array:
        variance = teacher.var(axis=0, dtype=np.float64)
        if not variance.any():
            return np.ones(len(teacher))
        squares = (student.astype(np.float64) - teacher)[:, variance > 0] ** 2
        return np.asarray((squares / variance[variance > 0]).mean(axis=1))

    def quality(self, outputs: Array, labels: Array) -> dict[str, float]:
        return {"r2": _r2(outputs, labels)}

    def warnings(self, fidelity: Fidelity, soft_labels: Iterable[Array]) -> list[Warning]:
        if fidelity.r2 is None or fidelity.r2 >= _LOW_R2:
            return []
        message = (
            f"The student's R² against the teacher is only {fidelity.r2:.3f}. "
            "Try a larger student, more rows, or a higher `training.effort`."
        )
        return [Warning(code="low_fidelity", message=message)]


def _parsed(labels: Array) -> Array:
    numbers = Numbers()
    try:
        values = numbers.parse(labels.tolist(), "Row {} (counting from 0), in its label,".format)
        numbers.finish()
    except InputError as error:
        raise InputError(error.code, error.message, "label") from error
    return values


def _r2(predicted: Array, actual: Array) -> float:
    """The mean over the outputs that vary. With none, there is nothing to explain: 0."""
    error = np.mean((predicted.astype(np.float64) - actual) ** 2, axis=0)
    variance = actual.var(axis=0, dtype=np.float64)
    varies = variance > 0
    return float(np.mean(1 - error[varies] / variance[varies])) if varies.any() else 0.0
