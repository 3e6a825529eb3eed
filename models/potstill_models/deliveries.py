"""Sends what `transitions.announce` stored, at least once, from any number of processes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import select, update

from potstill.resources import Job
from potstill_models import logs
from potstill_models.backend import Backend
from potstill_models.chores import every
from potstill_models.database import clock
from potstill_models.errors import brief
from potstill_models.tables import DeliveryRow, JobRow, ProjectRow, now

MOST_ATTEMPTS = 10
# Each wait is this many times the last: from 5 s, the tenth attempt comes after 14 hours.
_BACK_OFF = 3
_POLL_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Undelivered(Exception):
    """With a reason that the job's owner may read."""


@dataclass(frozen=True)
class Parcel:
    id: str
    attempt: int
    job: Job
    project: ProjectRow


@dataclass(frozen=True)
class Target:
    name: str
    send: Callable[[Backend, Parcel], str]
    """Returns the outcome, or raises."""
    seconds: float
    """After which an attempt is taken to have died with its process."""
    at_once: int
    parting_seconds: float
    """How long a process that is stopping waits for those under way."""


@contextmanager
def sending(backend: Backend, target: Target) -> Iterator[None]:
    threads: list[threading.Thread] = []

    def start_those_due() -> None:
        threads[:] = filter(threading.Thread.is_alive, threads)
        for parcel in _claim(backend, target, target.at_once - len(threads)):
            threads.append(
                threading.Thread(target=_attempt, args=(backend, target, parcel), daemon=True)
            )
            threads[-1].start()

    try:
        # Also at the end, for a service that lasts only as long as its one job.
        with every(_POLL_SECONDS, start_those_due, at_the_end=True):
            yield
    finally:
        for thread in threads:
            thread.join(target.parting_seconds / len(threads))


def _claim(backend: Backend, target: Target, most: int) -> list[Parcel]:
    due = (
        select(DeliveryRow)
        .where(
            DeliveryRow.status == "pending",
            DeliveryRow.target == target.name,
            DeliveryRow.due <= clock(),
        )
        .order_by(DeliveryRow.due)
        .limit(most)
    )
    with backend.database.read() as session:
        if session.scalar(due) is None:  # As nearly always, and then SQLite needs no write lock.
            return []
    parcels = []
    with backend.database.write() as session:
        for row in session.scalars(due.with_for_update(skip_locked=True)).all():
            row.attempts, row.attempted_at, row.due = (
                row.attempts + 1,
                now(),
                clock() + target.seconds,
            )
            job = session.get_one(JobRow, row.job_id)
            project = session.get_one(ProjectRow, job.project_id)
            parcels.append(Parcel(row.id, row.attempts, Job.model_validate(job), project))
    return parcels


def _attempt(backend: Backend, target: Target, parcel: Parcel) -> None:
    with logs.about(job_id=parcel.job.id):
        try:
            status, outcome = "delivered", target.send(backend, parcel)
        except Exception as error:
            _log.warning("The %s delivery %s failed: %s", target.name, parcel.id, brief(error))
            status = "pending" if parcel.attempt < MOST_ATTEMPTS else "failed"
            # Any other error may name the operator's hosts.
            outcome = (
                str(error)
                if isinstance(error, Undelivered)
                else "It failed. The service's log has the cause."
            )
        wait = backend.settings.retry_seconds * _BACK_OFF ** (
            min(parcel.attempt, MOST_ATTEMPTS) - 1
        )
        ours = {"job_id": parcel.job.id, "target": target.name, "attempts": parcel.attempt}
        try:
            with backend.database.write() as session:
                done = update(DeliveryRow).filter_by(**ours)
                session.execute(done.values(status=status, outcome=outcome, due=clock() + wait))
        except Exception as error:
            _log.warning("%s will be sent again: %s", parcel.id, brief(error))
