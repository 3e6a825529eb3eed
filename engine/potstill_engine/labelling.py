"""Runs the teacher once over each shard of rows, unless an earlier job already has."""

from collections.abc import Callable

import numpy as np
import torch

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.precision import Precision
from potstill_engine.rows import fingerprints
from potstill_engine.shards import Shards
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# The error that a faster precision may add, as a share of how much the answers differ between rows.
_TOLERANCE = 0.05


class Labeller:
    def __init__(self, job: Job, teacher: Teacher, task: Task, precision: Precision) -> None:
        self._job = job
        self._teacher = teacher
        self._task = task
        self.precision = precision
        self.shards = Shards(job, teacher, task.name, precision)

    def label(self, role: str, rows: Array) -> Array:
        """The soft labels for one shard of rows that came from the data set `role`."""
        run = self._teacher.run if self.precision == "fp32" else self._teacher.run_fast
        return self._shard(role, fingerprints(rows), lambda: run(rows))

    def label_real(self, role: str, rows: Array, indices: Array) -> Array:
        """As `label`, for a user's own rows, none of which may be left without an answer."""
        soft_labels = self.label(role, rows)
        failed = indices[~np.isfinite(soft_labels).all(axis=1)]
        if len(failed):
            with self._job.reading(role):
                raise InputError(
                    "teacher_not_finite",
                    f"The teacher's output for row {failed.min()} (counting from 0) is NaN or "
                    "infinite. Check the teacher's weights, and that the rows are scaled as "
                    "its training data was.",
                )
        return soft_labels

    def label_tokens(self, ids: Array) -> Array:
        """The soft labels for texts of one token each."""
        fast = self.precision != "fp32"
        return self._shard("transfer_set", ids, lambda: self._teacher.run_tokens(ids, fast=fast))

    def _shard(self, role: str, keys: Array, run: Callable[[], Array]) -> Array:
        content = self.shards.get(
            role, keys, lambda: self._task.soft_labels(run()).astype("<f4").tobytes()
        )
        return np.frombuffer(content, "<f4").reshape(len(keys), -1).copy()


def choose_precision(
    job: Job, teacher: Teacher, task: Task, sample: Array, outputs: Array
) -> Precision:
    """The teacher's fast one, if it agrees with `outputs`, the answers to `sample` in fp32."""
    if not teacher.fast:
        return "fp32"
    exact = torch.from_numpy(task.soft_labels(outputs))
    # Through the cache, so that a job whose labels are all there never converts the teacher.
    fast = Labeller(job, teacher, task, teacher.fast).label("transfer_set", sample)
    error, spread = (
        task.residuals(x, exact).norm()
        for x in (torch.from_numpy(fast), exact.mean(0).expand_as(exact))
    )
    return teacher.fast if error <= _TOLERANCE * spread else "fp32"
