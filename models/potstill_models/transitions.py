"""A job's states. Each function needs the job's row locked, and records an event.

queued ──claim──▶ running ──▶ succeeded | failed
  │  ◀──requeue──    │
  └─▶ cancelled ◀────┘
"""

from typing import get_args

from sqlalchemy.orm import Session

from potstill.resources import JobError, Stage, Status
from potstill_models import counters
from potstill_models.database import clock
from potstill_models.tables import DeliveryRow, EventRow, JobRow, new_id, now

MAX_FAILURES = 3


def record(session: Session, job: JobRow, kind: str, message: str | None = None) -> None:
    job.last_event += 1
    session.add(
        EventRow(
            job_id=job.id,
            id=job.last_event,
            type=kind,
            status=job.status,
            stage=job.stage,
            progress=job.progress,
            message=message,
        )
    )


def end(session: Session, job: JobRow, status: Status, error: JobError | None = None) -> None:
    job.status = status
    job.error = error.model_dump() if error else None
    job.eta_seconds = None
    job.finished_at = now()
    if status == "succeeded":
        job.stage, job.progress = None, 1
    record(session, job, "status", error.message if error else None)
    if "webhook" in job.spec:
        announce(session, job, "webhook")
    tally = counters.Tally()
    tally.count(counters.JOBS_ENDED, status)
    for stage, seconds in (job.report.seconds if job.report else {}).items():
        if stage in get_args(Stage):  # A runner wrote these.
            tally.observe(counters.STAGE_SECONDS, min(max(0, seconds), 1e9), stage)
    tally.add_to(session)


def announce(session: Session, job: JobRow, target: str) -> None:
    """In the transaction that ends the job, so that neither is stored without the other."""
    session.add(DeliveryRow(job_id=job.id, target=target, id=new_id("msg")))


def requeue(session: Session, job: JobRow, reason: str, delay: float = 0) -> None:
    job.status = "queued"
    job.stage = job.eta_seconds = job.worker_id = None
    job.due = clock() + delay
    job.not_before = clock() + delay if delay else 0
    record(session, job, "status", reason)


def count_failure(session: Session, job: JobRow, error: JobError, delay: float = 0) -> None:
    """An attempt was lost through no known fault of the job: try again, up to a point."""
    job.failures += 1
    if job.failures < MAX_FAILURES:
        requeue(session, job, error.message, delay)
    else:
        message = f"Gave up after {job.failures} failed attempts. The last: {error.message}"
        end(session, job, "failed", JobError(code=error.code, message=message))
