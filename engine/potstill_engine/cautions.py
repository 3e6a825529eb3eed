"""The report's warnings that hold for every task. Each names its fix."""

from collections.abc import Iterator

import numpy as np

from potstill.report import Warning
from potstill_engine.datasets import DataSet
from potstill_engine.evaluate import Evaluation, Exam
from potstill_engine.loop import Progress
from potstill_engine.trials import Trial

_ENOUGH_ROWS = 100
_WORTHWHILE_FACTOR = 4


def about_training(trial: Trial, progress: Progress) -> Iterator[Warning]:
    if progress.step < trial.recipe.steps:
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


def about_exam(exam: Exam, transfer: DataSet) -> Iterator[Warning]:
    if len(exam.indices) < _ENOUGH_ROWS:
        yield Warning(
            code="too_few_rows_to_judge",
            message=f"The figures rest on only {len(exam.indices)} rows. "
            "Give an `eval_set` of several hundred.",
        )
    if exam.data is not transfer:
        shared = int(np.isin(exam.data.fingerprints, transfer.fingerprints).sum())
        if shared:
            yield Warning(
                code="eval_rows_in_transfer_set",
                message=f"{shared:,} of the {len(exam.data):,} eval rows also occur in the "
                "transfer set, which flatters the student. Remove them from one of the two.",
            )


def about_gain(evaluation: Evaluation) -> Iterator[Warning]:
    teacher, student = evaluation.teacher, evaluation.student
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
