"""Which workers are alive."""

from collections import Counter

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from potstill.resources import Page, Worker
from potstill_models.backend import Backend
from potstill_models.database import clock
from potstill_models.paging import Window
from potstill_models.tables import JobRow, WorkerRow

_ALIVE = WorkerRow.alive_until >= clock()


def announce(backend: Backend, worker: Worker) -> None:
    """Say that this worker is alive, for the length of a lease."""
    alive_until = clock() + backend.settings.lease_seconds
    with backend.database.write() as session:
        session.merge(WorkerRow(**worker.model_dump(exclude={"jobs"}), alive_until=alive_until))


def retire(backend: Backend, worker_id: str) -> None:
    with backend.database.write() as session:
        session.execute(delete(WorkerRow).where(WorkerRow.id == worker_id))


def live_queues(session: Session) -> Counter[str]:
    """How many live workers read each queue."""
    return Counter(session.scalars(select(WorkerRow.queue).where(_ALIVE)))


def alive_on(backend: Backend, hostname: str) -> bool:
    with backend.database.read() as session:
        query = select(WorkerRow.id).where(_ALIVE, WorkerRow.hostname == hostname)
        return session.scalar(query.limit(1)) is not None


def page(backend: Backend, window: Window) -> Page[Worker]:
    with backend.database.read() as session:
        rows, has_more = window.of(session, select(WorkerRow).where(_ALIVE), WorkerRow.id)
        running = session.execute(
            select(JobRow.id, JobRow.worker_id).where(JobRow.status == "running")
        ).all()
    data = [
        Worker(**vars(row), jobs=[job for job, worker in running if worker == row.id])
        for row in rows
    ]
    return Page[Worker](data=data, has_more=has_more)
