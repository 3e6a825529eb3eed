"""A job's first stage. Everything that can be refused is refused here, before any long work."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill_engine import datasets, inputs, material, methods, split, students, tasks, teachers
from potstill_engine.evaluate import Exam
from potstill_engine.job import Job
from potstill_engine.rows import Repeated
from potstill_engine.search import Candidate
from potstill_engine.workshop import RowWorkshop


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
    setting: methods.Setting
    candidates: list[Candidate[methods.Method]]


def read(job: Job, teacher: teachers.Teacher, transfer: datasets.DataSet) -> Given:
    spec = job.spec
    for option in ("max_tokens", "max_new_tokens"):
        if getattr(spec.training, option):
            message = f"`{option}` applies only to language models."
            raise InputError("inapplicable", message, f"training.{option}")
    kind = inputs.kind_for(teacher)
    with job.reading(transfer.role):
        parts = split.divide(transfer.fingerprints, hold_out=spec.eval_set is None)
    sample = transfer.rows[parts.train[-teacher.sample_rows :]]
    with job.reading("teacher"):
        outputs = teacher.check(sample)
    task = tasks.choose(job, teacher, outputs)
    kind.choose_student(job, task, spec.student or methods.own_student(spec.method))
    parts = material.within(parts, kind.most_rows(spec.training.effort, transfer.rows))
    labels = _labels(job, task, transfer)
    exam = Exam(transfer, parts.held_out, labels, kind.shard_rows(transfer.rows))
    if spec.eval_set:
        data = datasets.read(job, "eval_set", teacher.input)
        exam = Exam(data, np.arange(len(data)), _labels(job, task, data), exam.shard_rows)
    has_labels = labels is not None and bool(material.has_label(labels[parts.train]).any())
    setting = methods.Setting(task, has_labels, kind.default_temperature, teacher)
    candidates = _candidates(job, kind, setting)
    given = Given(
        teacher, kind, task, transfer, labels, parts, exam, sample, outputs, setting, candidates
    )
    _rehearse(job, given)
    return given


def _labels(job: Job, task: tasks.Task, data: datasets.DataSet) -> Array | None:
    with job.reading(data.role):
        return None if data.labels is None else task.read_labels(data.labels)


def _candidates(
    job: Job, kind: inputs.InputKind, setting: methods.Setting
) -> list[Candidate[methods.Method]]:
    """What the spec names, each combination of a sweep included. Refuses any that cannot work."""
    found: list[Candidate[methods.Method]] = []
    for spec in job.spec.variants():
        method = methods.build(spec.method or setting.task.default_method, setting)
        own = methods.own_student(spec.method)
        student = spec.student or own or kind.student
        if own and student.name != own.name:
            message = f"`{method.spec.name}` trains a `{own.name}` student. Leave `student` out."
            raise InputError("wrong_student", message, "student.name")
        if all(student != earlier.student for earlier in found):
            students.check(student, kind.students, kind.teacher, setting.task, job)
        found.append(Candidate(student, method, spec.training))
    return found


def _rehearse(job: Job, given: Given) -> None:
    """Pair layers now, for a student that is built on the sample's soft labels."""
    soft_labels, none = given.task.soft_labels(given.sample_outputs), given.parts.train[:0]
    stand_in = Repeated(np.nan_to_num(soft_labels.astype(np.float32), posinf=0, neginf=0))
    lessons = material.Material(given.transfer.rows, stand_in, None, given.parts, none, none)
    brief = students.Brief(given.teacher, given.task, lessons, None, job)
    workshop = RowWorkshop(brief, given.sample)
    for candidate in given.candidates:
        if candidate.method.reads_layers:
            next(candidate.method.learners(partial(workshop.build, candidate), brief))
