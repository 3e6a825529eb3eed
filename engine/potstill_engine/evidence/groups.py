"""The student's figures for groups of the evaluated rows, and the rows where it is worst."""

from collections.abc import Sequence

import numpy as np

from potstill.evidence import Disagreement, Evidence, Group
from potstill.readers.data_file import Array
from potstill_engine.evaluate import Answers, Exam
from potstill_engine.inputs import InputKind
from potstill_engine.material import has_label
from potstill_engine.tasks import Task

_MOST_GROUPS = 100
_DISAGREEMENTS = 12
_LONGEST_TEXT = 400


def gather(
    exam: Exam, answers: Answers, task: Task, kind: InputKind, soft_labels: Array
) -> Evidence:
    """`soft_labels` are a sample of the transfer set's."""
    evidence = task.evidence(*answers, soft_labels)
    if task.class_names:
        evidence.classes = _groups(exam, answers, task, answers.teacher.argmax(1), task.class_names)
    if exam.data.slices is not None:
        values, members = np.unique(exam.data.slices[exam.indices], return_inverse=True)
        evidence.slices = _groups(exam, answers, task, members, values.astype(str).tolist())
    evidence.disagreements = _disagreements(exam, answers, task, kind)
    return evidence


def _groups(
    exam: Exam, answers: Answers, task: Task, members: Array, names: Sequence[str]
) -> list[Group]:
    counts = np.bincount(members, minlength=len(names))
    errors = np.bincount(members, task.errors(*answers), len(names)) / np.maximum(counts, 1)
    worst_first = np.lexsort((-counts, -errors))
    groups = []
    for group in worst_first[counts[worst_first] > 0][:_MOST_GROUPS].tolist():
        theirs, ours = (
            exam.quality(task, outputs, members == group).get("accuracy")
            for outputs in (answers.teacher, answers.student)
        )
        groups.append(
            Group(
                name=plain(names[group]),
                rows=counts[group],
                fidelity=1 - errors[group],
                teacher_accuracy=theirs,
                student_accuracy=ours,
            )
        )
    return groups


def _disagreements(exam: Exam, answers: Answers, task: Task, kind: InputKind) -> list[Disagreement]:
    strength = task.disagreement(*answers)
    strongest = np.argsort(-strength, kind="stable")[:_DISAGREEMENTS]
    found = []
    for at in strongest[strength[strongest] > 0]:
        index = exam.indices[at : at + 1]
        text, thumbnail = kind.show(exam.data.rows[index][0])
        label = None
        if exam.labels is not None and has_label(exam.labels[index])[0]:
            label = plain(task.describe_label(exam.labels[index[0]]))
        ours, theirs = task.describe(answers.student[at], answers.teacher[at])
        found.append(
            Disagreement(
                row=index[0],
                shown=plain(exam.data.names[index[0]] if exam.data.names else text),
                thumbnail=thumbnail,
                teacher=plain(theirs),
                student=plain(ours),
                label=label,
            )
        )
    return found


def plain(text: str) -> str:
    """Short, and without the control characters that a database or a terminal would trip on."""
    short = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
    return "".join(letter if letter.isprintable() else " " for letter in short)
