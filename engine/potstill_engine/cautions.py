"""The report's warnings that hold for every task. Each names its fix."""

import re
from collections.abc import Iterator

import numpy as np

from potstill.report import Report, Warning
from potstill_engine.datasets import DataSet
from potstill_engine.evaluate import Exam, Run
from potstill_engine.evidence import shift
from potstill_engine.inputs import InputKind
from potstill_engine.loop import Progress
from potstill_engine.material import Material
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher
from potstill_engine.trials import Trial

_ENOUGH_ROWS = 100
_WORTHWHILE_FACTOR = 4
_UNDERFIT_ERROR = 0.1
_CHECKED_ROWS = 500
_PERMISSIVE = re.compile(r"apache|mit$|bsd|isc|zlib|unlicense|cc0|pddl|cc-by-\d|cdla-permissive")


def about_goal(report: Report) -> Iterator[Warning]:
    if report.goal and report.goal.advice:
        yield Warning(code="goal_not_met", message=report.goal.advice)


def about_capacity(report: Report, task: Task, material: Material, run: Run) -> Iterator[Warning]:
    """A student that fails as often on rows that it trained on would not gain from more."""
    error = 1 - report.fidelity.value
    if error > _UNDERFIT_ERROR and report.training.steps and not (report.goal and report.goal.met):
        some = material.split.train[:_CHECKED_ROWS]
        trained = task.errors(run(material.rows[some]), material.soft_labels[some]).mean()
        if trained > max(_UNDERFIT_ERROR, 0.7 * error):
            yield Warning(
                code="student_too_small",
                message=f"Even on its training rows, the student's fidelity is {1 - trained:.3f}. "
                "Choose a larger `student` or a higher `training.effort`, or set a `goal`.",
            )


def about_teacher(report: Report, task: Task, exam: Exam) -> Iterator[Warning]:
    quality = report.teacher.accuracy if task.class_names else report.teacher.r2
    if quality is None and task.takes_labels:
        yield Warning(
            code="teacher_unevaluated",
            message="No evaluated row has a label, so this shows that the student copies the "
            "teacher, not that either is right. Give an `eval_set` with `label`.",
        )
    elif quality is not None and quality < 0.9 * (chance := task.chance(exam.known_labels)) + 0.1:
        yield Warning(
            code="teacher_near_chance",
            message=f"The teacher scores {quality:.3f} on the labels, and a constant answer "
            f"{chance:.3f}. Check the rows' scaling and column order, and `teacher.labels`.",
        )


def about_licence(teacher: Teacher) -> Iterator[Warning]:
    if teacher.licence and not all(map(_PERMISSIVE.match, teacher.licence.lower().split(", "))):
        yield Warning(
            code="teacher_licence",
            message=f"The teacher's licence, {teacher.licence}, may restrict distillation or the "
            "student's use. Read it before you ship, or choose another teacher.",
        )


def about_training(trial: Trial, progress: Progress) -> Iterator[Warning]:
    if progress.step < trial.recipe.steps and not progress.gave_up:
        yield Warning(
            code="cut_short",
            message=f"Training was cut short at step {progress.step:,} of {trial.recipe.steps:,}. "
            "Raise `training.max_seconds` for a better student.",
        )
    if progress.divergences:
        yield Warning(
            code="diverged",
            message="The loss became NaN or infinite, so training went on at a lower rate. "
            "Set a lower `training.learning_rate`.",
        )


def about_exam(exam: Exam, transfer: DataSet, kind: InputKind) -> Iterator[Warning]:
    if len(exam.indices) < _ENOUGH_ROWS:
        yield Warning(
            code="too_few_rows_to_judge",
            message=f"The figures rest on only {len(exam.indices)} rows. "
            "Give an `eval_set` of several hundred.",
        )
    yield from about_eval_set(exam, transfer, kind)


def about_eval_set(exam: Exam, transfer: DataSet, kind: InputKind) -> Iterator[Warning]:
    if exam.data is not transfer:
        shared = int(np.isin(exam.data.fingerprints, transfer.fingerprints).sum())
        if shared:
            yield Warning(
                code="eval_rows_in_transfer_set",
                message=f"{shared:,} of the {len(exam.data):,} eval rows also occur in the "
                "transfer set, which flatters the student. Remove them from one of the two.",
            )
        if share := shift.told_apart(transfer, exam.data, kind):
            yield Warning(
                code="transfer_set_unlike_eval_set",
                message=f"The transfer set and the eval set can be told apart for {share:.0%} of "
                "rows, where 50% is chance. Add rows like the eval set's to the transfer set.",
            )


def about_gain(report: Report) -> Iterator[Warning]:
    teacher, student = report.teacher, report.student
    # Neither is meant to be a smaller stand-in for a teacher.
    if (
        report.settings["student"]["name"] == "same"
        or report.settings["method"]["name"] == "mutual"
    ):
        return
    if student.parameters * _WORTHWHILE_FACTOR > teacher.parameters:
        yield Warning(
            code="student_not_much_smaller",
            message=f"The student has {student.parameters:,} parameters and the teacher "
            f"{teacher.parameters:,}. Choose a smaller `student`, or ship the teacher.",
        )
    if student.latency_ms * _WORTHWHILE_FACTOR > teacher.latency_ms:
        yield Warning(
            code="student_not_much_faster",
            message=f"The student takes {student.latency_ms:.3g} ms for a row and the teacher "
            f"{teacher.latency_ms:.3g} ms. If latency is the aim, choose a smaller `student`.",
        )


def about_files(*data_sets: DataSet) -> Iterator[Warning]:
    for data in {data.role: data for data in data_sets}.values():
        if data.unreadable:
            yield Warning(
                code="unreadable_images",
                message=f"{len(data.unreadable):,} file(s) of `{data.role}` could not be read and "
                f"were left out, such as {data.unreadable[0]}. `rows.skipped_files` lists them.",
            )
