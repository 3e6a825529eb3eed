"""Puts the report together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import potstill
from potstill.evidence import CurvePoint, TrialRecord
from potstill.manifest import INT8, MODEL
from potstill.readers.data_file import Array
from potstill.report import Int8, ModelFigures, Report, Rows, SoftLabels, TrainingRecord
from potstill.student import Student as ShippedStudent
from potstill_engine import cautions, evaluate
from potstill_engine.datasets import DataSet
from potstill_engine.evidence import groups
from potstill_engine.job import Job
from potstill_engine.loop import Progress
from potstill_engine.material import Material
from potstill_engine.product import OnnxProduct
from potstill_engine.reading import Given
from potstill_engine.rows import pieces
from potstill_engine.search import Outcome, summary
from potstill_engine.split import Split
from potstill_engine.teachers import Teacher

_LISTED_FILES = 1000
_SAMPLE_VALUES = 1 << 20


@dataclass(frozen=True)
class Result:
    given: Given
    material: Material
    chosen: Outcome[OnnxProduct]
    shipped: ShippedStudent
    answers: evaluate.Answers
    folder: Path


def provenance(job: Job, teacher: Teacher) -> dict[str, Any]:
    return {
        "potstill": potstill.__version__,
        "job": job.order.job_id,
        "sha256": {role: file.sha256 for role, file in sorted(job.order.inputs.items())},
        "teacher_commit": teacher.commit,
        "teacher_licence": teacher.licence,
    }


def training(job: Job, progress: Progress) -> TrainingRecord:
    return TrainingRecord(
        steps=progress.step,
        best_step=progress.best_step,
        resumed_from_step=progress.resumed_from_step,
        device=job.order.device,
        threads=progress.threads,
    )


def report(job: Job, result: Result, soft_labels: SoftLabels, records: list[TrialRecord]) -> Report:
    """Also writes the 8-bit student, if it is worth having."""
    given, chosen, answers = result.given, result.chosen, result.answers
    teacher, task, progress = given.teacher, given.task, chosen.progress
    runtime, run = teacher.deployed()
    size = {"parameters": teacher.parameters, "bytes": teacher.bytes, "runtime": runtime}
    report = Report(
        task=task.name,
        rows=_rows(result),
        training=training(job, progress),
        teacher=ModelFigures(**_figures(given, run, answers.teacher) | size),
        student=ModelFigures(**_student_figures(result, MODEL, answers.student)),
        fidelity=task.fidelity(*answers),
        int8=_int8(result),
        soft_labels=soft_labels,
        seconds={},
        settings=chosen.trial.settings,
        warnings=[],
        notes=_notes(result),
        provenance=provenance(job, teacher),
    )
    if job.spec.goal or job.spec.sweep:
        report.goal = summary.summarise(job.spec.goal, records, report.student, report.fidelity)
    shards = list(pieces(given.parts.train, max(1, _SAMPLE_VALUES // task.width)))
    some = result.material.soft_labels[shards[0][:10_000]]
    report.evidence = groups.gather(given.exam, answers, task, given.kind, some)
    report.evidence.curve = [CurvePoint(**point) for point in progress.curve]
    report.warnings = [
        *task.warnings(report.fidelity, (result.material.soft_labels[at] for at in shards)),
        *cautions.about_goal(report),
        *cautions.about_capacity(report, task, result.material, result.shipped.run),
        *cautions.about_training(chosen.trial, progress),
        *cautions.about_teacher(report, task, given.exam),
        *cautions.about_licence(teacher),
        *cautions.about_exam(given.exam, given.transfer, given.kind),
        *cautions.about_gain(report),
        *cautions.about_files(given.transfer, given.exam.data),
    ]
    return report


def on_rows(transfer: DataSet, parts: Split, exam: evaluate.Exam) -> Iterator[str]:
    if exam.data is transfer:
        yield (
            "The figures come from rows held out of the transfer set. The student never saw them, "
            "but the teacher may have trained on them; an `eval_set` avoids that."
        )
    used = len(parts.train) + len(parts.validation) + len(parts.held_out)
    if used < len(transfer):
        yield f"At this effort, {used:,} of the {len(transfer):,} rows were used."


def _figures(given: Given, run: evaluate.Run, outputs: Array) -> dict[str, Any]:
    exam = given.exam
    return exam.quality(given.task, outputs) | evaluate.speed(
        run, exam.data.rows[exam.indices[:32]]
    )


def _student_figures(result: Result, name: str, outputs: Array) -> dict[str, Any]:
    student = ShippedStudent(result.folder, threads=1, int8=name == INT8)
    return _figures(result.given, student.run_batch, outputs) | {
        "parameters": result.chosen.record.parameters,
        "bytes": (result.folder / name).stat().st_size,
        "runtime": "onnxruntime",
    }


def _int8(result: Result) -> Int8 | None:
    chosen, task = result.chosen, result.given.task
    content = chosen.product.int8
    if not chosen.record.int8:
        content = chosen.product.int8_if_faithful(task.errors)
    if content is None:
        return None
    (result.folder / INT8).write_bytes(content)
    student = ShippedStudent(result.folder, threads=chosen.product.threads, int8=True)
    outputs = result.given.exam.outputs(student.run)
    fidelity = task.fidelity(outputs, result.answers.teacher)
    return Int8(**_student_figures(result, INT8, outputs), fidelity=fidelity)


def _rows(result: Result) -> Rows:
    transfer, parts, exam = result.given.transfer, result.given.parts, result.given.exam
    source, taught = result.chosen.trial.source, result.chosen.candidate.method.taught
    unreadable = transfer.unreadable + ([] if exam.data is transfer else exam.data.unreadable)
    return Rows(
        transfer=len(transfer),
        trained=len(parts.train),
        validation=len(parts.validation),
        labelled=source.labelled_rows if taught else len(source),
        synthetic=len(result.material.synthetic),
        evaluated=len(exam.indices),
        evaluated_from="transfer_set" if exam.data is transfer else "eval_set",
        skipped=len(unreadable),
        skipped_files=unreadable[:_LISTED_FILES],
    )


def _notes(result: Result) -> list[str]:
    given = result.given
    notes = list(given.task.notes)
    notes += on_rows(given.transfer, given.parts, given.exam)
    if result.chosen.record.int8:
        notes.append(f"To be within `goal.max_bytes`, {MODEL} has 8-bit weights, as {INT8} does.")
    return notes
