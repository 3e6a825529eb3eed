"""One job, start to finish: read, label, train, evaluate, export."""

import torch

from potstill import protocol
from potstill_engine import courses, devices, export, page
from potstill_engine.evidence import verdict
from potstill_engine.host import Host
from potstill_engine.job import Job


def distill(order: protocol.Order, host: Host) -> protocol.Succeeded:
    job = Job(order, host)
    outputs = job.subfolder(protocol.OUTPUTS)
    torch.set_num_threads(order.threads)
    devices.set_up(order.device)

    with job.stage("read"):
        course = courses.read(job)
    with job.stage("label"):
        course.label()
    with job.stage("train"):
        course.train()
    with job.stage("evaluate"):
        report = course.evaluate(outputs)
    with job.stage("export"):
        export.write_bundle(outputs)
        course.write_soft_labels(outputs)

    report.seconds, report.verdict = job.seconds, verdict.of(report)
    (outputs / "report.json").write_text(report.model_dump_json(indent=2) + "\n")
    (outputs / "report.html").write_text(page.render(report), encoding="utf-8")
    return protocol.Succeeded(report=report, artifacts={path.name for path in outputs.iterdir()})
