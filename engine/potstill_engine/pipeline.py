"""One job, start to finish: read, label, train, evaluate, export."""

import numpy as np
import torch

from potstill import protocol
from potstill.manifest import MODEL
from potstill.readers.data_file import Array
from potstill.report import Report, Rows, SoftLabels, TrainingRecord
from potstill_engine import (
    cautions,
    datasets,
    evaluate,
    export,
    inputs,
    material,
    methods,
    split,
    students,
    tasks,
    teachers,
    trials,
)
from potstill_engine.checkpoints import Checkpoints
from potstill_engine.host import Host
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller, choose_precision
from potstill_engine.loop import Loop
from potstill_engine.students import Brief

_LISTED_FILES = 1000
_HELD_OUT_NOTE = (
    "The figures come from rows held out of the transfer set. The student never saw them, but the "
    "teacher may have trained on them; an `eval_set` avoids that."
)


def distill(order: protocol.Order, host: Host) -> protocol.Succeeded:
    job = Job(order, host)
    spec = job.spec
    outputs = job.subfolder(protocol.OUTPUTS)
    torch.set_num_threads(order.threads)

    # Everything that can be refused is refused here, before any long work.
    with job.stage("read"):
        teacher = teachers.load(job)
        transfer = datasets.read(job, "transfer_set", teacher.input)
        kind = inputs.kind_for(teacher)
        with job.reading(transfer.role):
            parts = split.divide(transfer.fingerprints, hold_out=spec.eval_set is None)
        sample = transfer.rows[parts.train[-teacher.sample_rows :]]
        with job.reading("teacher"):
            sample_outputs = teacher.check(sample)
        task = tasks.choose(spec, teacher, sample_outputs)
        student = kind.choose_student(job, task)
        students.check(student, kind.students, teacher, task, job)
        parts = material.within(parts, kind.most_rows(spec.training.effort, transfer.rows))
        labels = _labels(job, task, transfer)
        exam = evaluate.Exam(transfer, parts.held_out, labels)
        if spec.eval_set:
            eval_set = datasets.read(job, "eval_set", teacher.input)
            exam = evaluate.Exam(eval_set, np.arange(len(eval_set)), _labels(job, task, eval_set))
        has_labels = labels is not None and bool(material.has_label(labels[parts.train]).any())
        setting = methods.Setting(task, has_labels, kind.default_temperature)
        method = methods.build(spec.method or task.default_method, setting)

    with job.stage("label"):
        precision = choose_precision(job, teacher, task, sample, sample_outputs)
        labeller = Labeller(job, teacher, task, precision)
        exact = labeller if precision == "fp32" else Labeller(job, teacher, task, "fp32")
        lessons = material.prepare(
            job, kind, (labeller, exact), transfer, labels, parts, task.width
        )
        soft_labels = SoftLabels(
            cached=labeller.cached_rows == labeller.rows,
            cached_rows=labeller.cached_rows,
            precision=precision,
        )

    with job.stage("train"):
        brief = Brief(teacher, task, lessons, labeller, job)
        plan = [(student, method)]
        checkpoints = Checkpoints(job)
        ready = (trials.set_up(job, brief, number, *choice) for number, choice in enumerate(plan))
        trained = ((trial, Loop(job, trial, checkpoints).run()) for trial in ready)
        trial, progress = min(trained, key=lambda result: result[1].best_loss)

    with job.stage("evaluate"):
        shipped = export.write_student(job, trial, outputs, sample, teacher.licence)
        answers = evaluate.answers(exam, exact, shipped, kind.shard_rows(transfer.rows))
        size = {
            "parameters": trial.student.parameter_count(),
            "bytes": (outputs / MODEL).stat().st_size,
        }
        evaluation = evaluate.compare(exam, task, teacher, shipped, answers, size)

    with job.stage("export"):
        export.write_bundle(outputs)
        export.write_soft_labels(lessons, task, transfer, outputs)

    unreadable = transfer.unreadable + (exam.data.unreadable if spec.eval_set else [])
    used = len(parts.train) + len(parts.validation) + len(parts.held_out)
    notes = task.notes + [_HELD_OUT_NOTE] * (spec.eval_set is None)
    if used < len(transfer):
        notes.append(f"At this effort, {used:,} of the {len(transfer):,} rows were used.")
    report = Report(
        task=task.name,
        rows=Rows(
            transfer=len(transfer),
            trained=len(parts.train),
            validation=len(parts.validation),
            labelled=trial.source.labelled_rows,
            synthetic=len(lessons.synthetic),
            evaluated=len(exam.indices),
            evaluated_from="eval_set" if spec.eval_set else "transfer_set",
            skipped=len(unreadable),
            skipped_files=unreadable[:_LISTED_FILES],
        ),
        training=TrainingRecord(
            steps=progress.step,
            best_step=progress.best_step,
            resumed_from_step=progress.resumed_from_step,
            device=order.device,
            threads=progress.threads,
        ),
        teacher=evaluation.teacher,
        student=evaluation.student,
        fidelity=evaluation.fidelity,
        soft_labels=soft_labels,
        seconds=job.seconds,
        settings=trial.settings,
        warnings=[
            *task.warnings(evaluation.fidelity, lessons.soft_labels[parts.train[:10_000]]),
            *cautions.about_training(trial, progress),
            *cautions.about_exam(exam, transfer),
            *cautions.about_gain(evaluation),
            *cautions.about_files(transfer, exam.data),
        ],
        notes=notes,
    )
    (outputs / "report.json").write_text(report.model_dump_json(indent=2) + "\n")
    return protocol.Succeeded(report=report, artifacts={path.name for path in outputs.iterdir()})


def _labels(job: Job, task: tasks.Task, data: datasets.DataSet) -> Array | None:
    with job.reading(data.role):
        return None if data.labels is None else task.read_labels(data.labels)
