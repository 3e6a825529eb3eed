"""One job, start to finish: read, label, train, evaluate, export."""

import torch

from potstill import protocol
from potstill.report import SoftLabels
from potstill_engine import control, devices, export, material, page, reading, reporting, search
from potstill_engine.evaluate import Answers
from potstill_engine.host import Host
from potstill_engine.job import Job
from potstill_engine.labelling import Labeller, choose_precision
from potstill_engine.students import Brief


def distill(order: protocol.Order, host: Host) -> protocol.Succeeded:
    job = Job(order, host)
    outputs = job.subfolder(protocol.OUTPUTS)
    torch.set_num_threads(order.threads)
    devices.set_up(order.device)

    with job.stage("read"):
        given = reading.read(job)
        teacher, task, exam = given.teacher, given.task, given.exam

    with job.stage("label"):
        precision = choose_precision(job, teacher, task, given.sample, given.sample_outputs)
        labeller = Labeller(job, teacher, task, precision)
        exact = labeller if precision == "fp32" else Labeller(job, teacher, task, "fp32")
        lessons = material.prepare(
            job,
            given.kind,
            (labeller, exact),
            given.transfer,
            given.labels,
            given.parts,
            task.width,
        )
        cached = labeller.cached_rows
        soft_labels = SoftLabels(
            cached=cached == labeller.rows,
            cached_rows=cached,
            precision=precision,
            device=teacher.device,
        )

    with job.stage("train"):
        brief = Brief(teacher, task, lessons, labeller, job)
        searcher = search.Searcher(brief, given.sample)
        chosen = searcher.run(search.ladders(job.spec, given.candidates, given.kind, brief))
        chosen.record.outcome = "chosen"
        untaught = None
        if (
            len(lessons.labelled(given.parts.train))
            and len(exam.known_labels)
            and searcher.seconds_left > 0
        ):
            untaught = control.train(brief, chosen.candidate.student, chosen.trial, searcher)

    with job.stage("evaluate"):
        provenance = reporting.provenance(job, teacher)
        shipped = export.write_student(chosen, provenance, outputs, given.sample)
        answers = Answers(exam.outputs(shipped.run), exam.soft_labels(exact))
        result = reporting.Result(given, lessons, chosen, shipped, answers, outputs)
        report = reporting.report(job, result, soft_labels, searcher.records)
        report.control = control.score(untaught, exam, answers.teacher) if untaught else None

    with job.stage("export"):
        export.write_bundle(outputs)
        export.write_soft_labels(lessons, task, given.transfer, outputs)

    report.seconds = job.seconds
    (outputs / "report.json").write_text(report.model_dump_json(indent=2) + "\n")
    (outputs / "report.html").write_text(page.render(report), encoding="utf-8")
    return protocol.Succeeded(report=report, artifacts={path.name for path in outputs.iterdir()})
