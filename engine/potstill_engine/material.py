"""What a student learns from: the transfer set and synthetic rows, labelled by the teacher."""

from dataclasses import dataclass

import numpy as np

from potstill.readers.data_file import Array
from potstill_engine.datasets import DataSet
from potstill_engine.inputs import InputKind
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller
from potstill_engine.rows import Rows, pieces
from potstill_engine.seeds import stream
from potstill_engine.split import Split
from potstill_engine.tasks import Task

_MAX_SYNTHETIC_VALIDATION_ROWS = 2048
# Fewer than this choose a checkpoint by luck, so the last one is as good.
_LEAST_VALIDATION_ROWS = 30


@dataclass(frozen=True)
class Material:
    rows: Rows
    soft_labels: Rows
    """One for each of `rows`. NaN for a real row that is in no part of the split."""
    labels: Array | None
    """The user's own, one for each real row. NaN marks a row without."""
    split: Split
    """The real rows."""
    synthetic: Array
    """The indices of the rows made from the training rows."""
    synthetic_validation: Array
    """And of those made from the validation rows, which steady the choice of a checkpoint."""

    def labelled(self, indices: Array) -> Array:
        """Those of the real rows `indices` that have a label."""
        if self.labels is None:
            return indices[:0]
        return indices[has_label(self.labels[indices])]


def has_label(labels: Array) -> Array:
    return np.asarray(~np.isnan(labels).any(axis=tuple(range(1, labels.ndim))))


def within(split: Split, most: int | None) -> Split:
    """Part of `split`, where the effort has no use for more than `most` training rows."""
    if most is None or len(split.train) <= most:
        return split
    # These cost as much to label as any others, and the held-out ones far more.
    validation, held_out = split.validation[: most // 12], split.held_out[: max(128, most // 12)]
    return Split(train=split.train[-most:], validation=validation, held_out=held_out)


def prepare(
    job: Job,
    kind: InputKind,
    labellers: tuple[Labeller, Labeller],
    data: DataSet,
    labels: Array | None,
    split: Split,
    width: int,
    wanted: int,
) -> Material:
    """The second labeller has full precision, for the held-out rows.

    `wanted` is the number of synthetic rows.
    """
    labeller, exact = labellers
    shard_rows = kind.shard_rows(data.rows)
    soft_labels = Rows(job.subfolder(data.role) / "soft_labels")
    for indices in pieces(np.arange(len(data)), shard_rows):
        soft_labels.append(np.full((len(indices), width), np.nan, np.float32))
    for_validation = min(
        wanted * len(split.validation) // len(split.train), _MAX_SYNTHETIC_VALIDATION_ROWS
    )
    total = len(split.train) + len(split.validation) + wanted + for_validation

    # Training rows go from the end, so that their shards are the same whatever is held out.
    parts = (split.validation, labeller), (split.held_out, exact), (split.train[::-1], labeller)
    for part, whose in parts:
        for indices in pieces(part, shard_rows):
            soft_labels[indices] = whose.label_real(data.role, data.rows[indices], indices)
            job.advance(labeller.shards.rows / total)

    def synthesise(part: str, sources: Array, count: int) -> Array:
        first = len(data.rows)
        make = kind.synthesiser(data.rows, sources)
        for shard, start in enumerate(range(0, count, shard_rows)):
            # Without the job's seed, so that jobs with other seeds share these soft labels too.
            rows = make(min(shard_rows, count - start), stream(f"synthetic {part}", shard))
            answers = labeller.label(data.role, rows)
            answered = np.isfinite(answers).all(axis=1)
            data.rows.append(rows[answered])
            soft_labels.append(answers[answered])
            job.advance(labeller.shards.rows / total)
        return np.arange(first, len(data.rows))

    return Material(
        rows=data.rows,
        soft_labels=soft_labels,
        labels=labels,
        split=split,
        synthetic=synthesise("train", split.train, wanted),
        synthetic_validation=synthesise("validation", split.validation, for_validation),
    )


def from_labels(job: Job, task: Task, rows: Rows, labels: Array, split: Split) -> Material:
    """Only the labelled rows, with their labels in place of a teacher's answers."""
    targets = Rows(job.subfolder("labels") / "targets")
    for some in pieces(labels, 4096):
        targets.append(task.as_outputs(some).astype(np.float32))
    train, validation = (part[has_label(labels[part])] for part in (split.train, split.validation))
    if len(validation) < _LEAST_VALIDATION_ROWS:
        validation = train[:256]
    none = train[:0]
    return Material(rows, targets, None, Split(train, validation, none), none, none)
