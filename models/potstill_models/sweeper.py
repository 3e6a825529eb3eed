"""Repairs what dead workers and lost messages leave behind. Safe to run in many processes."""

from sqlalchemy import Select, delete, select, update

from potstill.resources import JobError
from potstill_models import jobs, transitions
from potstill_models.backend import Backend
from potstill_models.database import clock
from potstill_models.store import job_prefix
from potstill_models.tables import JobRow, WorkerRow

_LOST = JobError(code="worker_lost", message="The worker stopped answering.")
_BATCH = 100


def sweep(backend: Backend, *, spare_leases: bool = False) -> None:
    """Requeue jobs whose lease has run out, and ring again for jobs that still wait."""
    with backend.database.write() as session:
        expired = [] if spare_leases else session.scalars(_overdue("running")).all()
        for job in expired:
            transitions.count_failure(session, job, _LOST)
        waiting = session.scalars(
            update(JobRow)
            .where(JobRow.id.in_(_overdue("queued").with_only_columns(JobRow.id)))
            .values(due=clock() + backend.settings.sweep_seconds)
            .returning(JobRow.device)
            .execution_options(synchronize_session=False)
        ).all()
        session.execute(delete(WorkerRow).where(WorkerRow.alive_until < clock()))
    # Once for each device is enough: a woken worker takes jobs until none is left.
    jobs.ring(backend, set(waiting))
    for job in expired:
        if job.status == "failed":
            backend.store.discard(under=job_prefix(job.project_id, job.id))


def _overdue(status: str) -> Select[JobRow]:
    return (
        select(JobRow)
        .where(JobRow.status == status, JobRow.due <= clock())
        .order_by(JobRow.id)
        .limit(_BATCH)
        .with_for_update(skip_locked=True)
    )
