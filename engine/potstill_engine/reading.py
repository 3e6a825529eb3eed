"""A job's first stage. Everything that can be refused is refused here, before any long work."""

from dataclasses import dataclass

import numpy as np

from potstill.readers.data_file import Array
from potstill_engine import datasets, inputs, material, methods, search, split, tasks, teachers
from potstill_engine.evaluate import Exam
from potstill_engine.job import Job


@dataclass(frozen=True)
class Given:
    teacher: teachers.Teacher
    kind: inputs.InputKind
    task: tasks.Task
    transfer: datasets.DataSet
    labels: Array | None
    parts: split.Split
    exam: Exam
    sample: Array
    """A few training rows."""
    sample_outputs: Array
    """The teacher's, at full precision."""
    candidates: list[search.Candidate]


def read(job: Job) -> Given:
    spec = job.spec
    teacher = teachers.load(job)
    transfer = datasets.read(job, "transfer_set", teacher.input)
    kind = inputs.kind_for(teacher)
    with job.reading(transfer.role):
        parts = split.divide(transfer.fingerprints, hold_out=spec.eval_set is None)
    sample = transfer.rows[parts.train[-teacher.sample_rows :]]
    with job.reading("teacher"):
        outputs = teacher.check(sample)
    task = tasks.choose(spec, teacher, outputs)
    kind.choose_student(job, task)
    parts = material.within(parts, kind.most_rows(spec.training.effort, transfer.rows))
    labels = _labels(job, task, transfer)
    exam = Exam(transfer, parts.held_out, labels, kind.shard_rows(transfer.rows))
    if spec.eval_set:
        data = datasets.read(job, "eval_set", teacher.input)
        exam = Exam(data, np.arange(len(data)), _labels(job, task, data), exam.shard_rows)
    has_labels = labels is not None and bool(material.has_label(labels[parts.train]).any())
    candidates = search.listed(
        job, kind, methods.Setting(task, has_labels, kind.default_temperature)
    )
    return Given(teacher, kind, task, transfer, labels, parts, exam, sample, outputs, candidates)


def _labels(job: Job, task: tasks.Task, data: datasets.DataSet) -> Array | None:
    with job.reading(data.role):
        return None if data.labels is None else task.read_labels(data.labels)
