"""Measures the exported student against its teacher, on rows that training never saw."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np

from potstill.readers.data_file import Array
from potstill.report import Fidelity, ModelFigures
from potstill.student import Student as ShippedStudent
from potstill_engine.datasets import DataSet
from potstill_engine.labelling import Labeller
from potstill_engine.material import has_label
from potstill_engine.rows import pieces
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher

# Latency is the median of as many runs as fit in this time, within these bounds.
_LATENCY_SECONDS = 0.01
_LATENCY_RUNS = (7, 200)


@dataclass(frozen=True)
class Exam:
    """The rows that the report is measured on."""

    data: DataSet
    indices: Array
    labels: Array | None
    """One for each row of `data`."""


@dataclass(frozen=True)
class Evaluation:
    fidelity: Fidelity
    teacher: ModelFigures
    student: ModelFigures


def answers(
    exam: Exam, labeller: Labeller, student: ShippedStudent, shard_rows: int
) -> tuple[Array, Array]:
    """The student's outputs and the teacher's."""
    ours, theirs = [], []
    for indices in pieces(exam.indices, shard_rows):
        rows = exam.data.rows[indices]
        ours.append(student.run(rows))
        theirs.append(labeller.label_real(exam.data.role, rows, indices))
    return np.concatenate(ours), np.concatenate(theirs)


def compare(
    exam: Exam,
    task: Task,
    teacher: Teacher,
    student: ShippedStudent,
    outputs: tuple[Array, Array],
    student_size: dict[str, int],
) -> Evaluation:
    def figures(
        outputs: Array, runtime: str, run: Callable[[Array], object], size: dict[str, int]
    ) -> ModelFigures:
        quality = {}
        if exam.labels is not None and (known := has_label(exam.labels[exam.indices])).any():
            quality = task.quality(outputs[known], exam.labels[exam.indices][known])
        latency = _latency_ms(run, exam.data.rows[exam.indices[: _LATENCY_RUNS[0]]])
        return ModelFigures.model_validate(
            {"runtime": runtime, "latency_ms": latency, **size, **quality}
        )

    teacher_size = {"parameters": teacher.parameters, "bytes": teacher.bytes}
    return Evaluation(
        fidelity=task.fidelity(*outputs),
        teacher=figures(outputs[1], *teacher.deployed(), teacher_size),
        student=figures(outputs[0], "onnxruntime", student.run_batch, student_size),
    )


def _latency_ms(run: Callable[[Array], object], rows: Array) -> float:
    """The median time for one row. The first run is left out: it allocates."""
    run(rows[:1])
    least, most = _LATENCY_RUNS
    times: list[float] = []
    while len(times) < least or (len(times) < most and sum(times) < _LATENCY_SECONDS):
        row = rows[len(times) % len(rows) :][:1]
        started = time.perf_counter()
        run(row)
        times.append(time.perf_counter() - started)
    return round(1000 * median(times), 5)
