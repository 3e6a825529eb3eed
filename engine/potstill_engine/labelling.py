"""Runs the teacher once over each shard of rows, unless an earlier job already has."""

import hashlib
import json

import numpy as np

from potstill import protocol
from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.rows import fingerprints
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# Raise this whenever the same teacher and rows would get different soft labels.
_SHARD_FORMAT = 1


class Labeller:
    """Shards are named by their rows' content, so a label cannot be paired with another row."""

    def __init__(self, job: Job, teacher: Teacher, task: Task) -> None:
        self._job = job
        self._teacher = teacher
        self._task = task
        self._folder = job.subfolder(protocol.SHARDS)
        options = job.spec.teacher.model_dump(mode="json", exclude={"file", "job"})
        recipe = [_SHARD_FORMAT, options, teacher.input.model_dump(), task.name]
        self._recipe = json.dumps(recipe, sort_keys=True).encode()
        self.rows = 0
        self.cached_rows = 0

    def label(self, role: str, rows: Array) -> Array:
        """The soft labels for one shard of rows that came from the data set `role`."""
        digest = hashlib.sha256(self._recipe + fingerprints(rows).tobytes()).hexdigest()
        path = self._folder / digest
        if not path.exists():
            self._job.host.ask(protocol.WantShard(role=role, digest=digest))
        self.rows += len(rows)
        try:
            soft_labels = np.fromfile(path, "<f4").reshape(len(rows), self._task.width)
            self.cached_rows += len(rows)
        except (FileNotFoundError, ValueError):  # Never stored, or damaged since.
            with self._job.reading("teacher"):
                soft_labels = self._task.soft_labels(self._teacher.run(rows)).astype("<f4")
            soft_labels.tofile(path)
            self._job.host.tell(protocol.WroteShard(role=role, digest=digest))
        return soft_labels

    def label_real(self, role: str, rows: Array, indices: Array) -> Array:
        """As `label`, for a user's own rows, none of which may be left without an answer."""
        soft_labels = self.label(role, rows)
        failed = indices[~np.isfinite(soft_labels).all(axis=1)]
        if len(failed):
            with self._job.reading(role):
                raise InputError(
                    "teacher_not_finite",
                    f"The teacher's output for row {failed[0]} (counting from 0) is NaN or "
                    "infinite. Check the teacher's weights, and that the rows are scaled as "
                    "its training data was.",
                )
        return soft_labels
