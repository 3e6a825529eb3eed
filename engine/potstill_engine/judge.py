"""Estimates a student's fidelity from the validation rows, and how far off that may be."""

from dataclasses import dataclass
from math import sqrt
from typing import Protocol, Self

import numpy as np

from potstill.readers.data_file import Array
from potstill_engine.material import Material
from potstill_engine.tasks import Task

_REFERENCE_ROWS = 10_000
_STRATA = 12
# What all the synthetic rows together are worth, in real rows.
_SYNTHETIC_WORTH = 100
# One-sided, 90%.
_Z = 1.28


@dataclass(frozen=True)
class Estimate:
    fidelity: float
    margin: float

    @classmethod
    def of(cls, fidelity: float, variance: float, rows: int) -> Self:
        return cls(fidelity, _Z * sqrt(variance / rows))


class Judge(Protocol):
    def estimate(self, indices: Array, student: Array) -> Estimate:
        """From a learner's answers for the validation rows `indices`."""


class RowJudge:
    """A hundred real rows cannot tell 99% from 97%. Synthetic rows help, but they are harder.

    So they count only through how the student does at each level of the teacher's certainty,
    weighted by how often real rows have that level.
    """

    def __init__(self, task: Task, material: Material) -> None:
        self._task = task
        self._soft_labels = material.soft_labels
        self._first_synthetic = min([*material.synthetic_validation[:1], len(material.rows)])
        real = np.r_[material.split.validation, material.split.train[:_REFERENCE_ROWS]]
        self._real_certainty = task.certainty(material.soft_labels[real])

    def estimate(self, indices: Array, student: Array) -> Estimate:
        teacher = self._soft_labels[indices]
        is_real = indices < self._first_synthetic
        errors = self._task.errors(student[is_real], teacher[is_real])
        error, variance, count = float(errors.mean()), float(errors.var()), len(errors)
        certainty = self._task.certainty(teacher)
        if certainty is not None and self._real_certainty is not None and not is_real.all():
            edges = np.unique(np.quantile(certainty, np.arange(1, _STRATA) / _STRATA))
            strata = np.searchsorted(edges, certainty)
            wrong = np.bincount(strata, self._task.errors(student, teacher), len(edges) + 1)
            rates = wrong / np.maximum(1, np.bincount(strata, minlength=len(edges) + 1))
            expected = rates[np.searchsorted(edges, self._real_certainty)].mean()
            worth = min(_SYNTHETIC_WORTH, int((~is_real).sum()))
            error, count = (count * error + worth * expected) / (count + worth), count + worth
        if certainty is not None:
            # Half a mistake, so that a few rows without one do not pass for certainty.
            variance = max(error, 0.5 / count) * (1 - min(error, 0.5))
        return Estimate.of(float(1 - error), variance, count)
