"""What a worker can do with jobs. Every write after the claim is guarded by `attempt`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from potstill.protocol import Measured, Progress
from potstill.report import Report
from potstill.resources import JobError
from potstill_models import label_caches, transitions
from potstill_models.backend import Backend
from potstill_models.database import clock
from potstill_models.tables import ArtifactRow, InputRow, JobRow, MetricRow, now

Update = Progress | Measured


class LeaseLost(Exception):
    """The job was cancelled, deleted or given to another attempt."""


@dataclass(frozen=True)
class Lease:
    """One attempt's right to run a job."""

    backend: Backend
    job_id: str
    project_id: str
    attempt: int
    spec: dict[str, Any]
    inputs: Sequence[InputRow]
    label_prefixes: dict[str, str]

    def renew(self, updates: Sequence[Update] = ()) -> None:
        with self._held(updates) as (_, job):
            job.due = clock() + self.backend.settings.lease_seconds

    def succeed(
        self, updates: Sequence[Update], report: Report, artifacts: Sequence[ArtifactRow]
    ) -> None:
        """The one write that publishes a result."""
        with self._held(updates) as (session, job):
            job.report = report.model_dump(mode="json")
            session.add_all(artifacts)
            transitions.end(session, job, "succeeded")

    def fail(self, updates: Sequence[Update], error: JobError) -> None:
        with self._held(updates) as (session, job):
            transitions.end(session, job, "failed", error)

    def retry(self, error: JobError) -> bool:
        """Count a failure. Returns whether the job gets another attempt."""
        with self._held() as (session, job):
            transitions.count_failure(session, job, error)
            return job.status == "queued"

    def hand_back(self, reason: str) -> None:
        """Requeue without counting a failure."""
        with self._held() as (session, job):
            transitions.requeue(session, job, reason)

    def current_state(self) -> tuple[str | None, int]:
        """The job's status and attempt, whoever holds it now. No status means deleted."""
        with self.backend.database.read() as session:
            job = session.get(JobRow, self.job_id)
            return (job.status, job.attempt) if job else (None, 0)

    @contextmanager
    def _held(self, updates: Sequence[Update] = ()) -> Iterator[tuple[Session, JobRow]]:
        with self.backend.database.write() as session:
            job = session.get(JobRow, self.job_id, with_for_update=True)
            if job is None or job.status != "running" or job.attempt != self.attempt:
                raise LeaseLost
            _record_progress(session, job, [u for u in updates if isinstance(u, Progress)])
            _record_metrics(session, job, [u for u in updates if isinstance(u, Measured)])
            yield session, job


def claim(backend: Backend, worker_id: str, queue: str) -> Lease | None:
    """Take the oldest queued job that a worker on this queue can run."""
    oldest = (
        select(JobRow.id)
        .where(JobRow.status == "queued", JobRow.device.in_((queue, "auto")))
        .order_by(JobRow.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    take = (
        update(JobRow)
        .where(JobRow.id == oldest, JobRow.status == "queued")
        .values(
            status="running",
            stage="read",
            attempt=JobRow.attempt + 1,
            worker_id=worker_id,
            due=clock() + backend.settings.lease_seconds,
            started_at=func.coalesce(JobRow.started_at, now()),
        )
        .returning(JobRow)
        .execution_options(synchronize_session=False)
    )
    with backend.database.write() as session:
        job = session.scalar(take)
        if job is None:
            return None
        transitions.record(session, job, "status")
        inputs = session.scalars(select(InputRow).where(InputRow.job_id == job.id)).all()
        prefixes = label_caches.register(session, job.project_id, inputs)
        return Lease(backend, job.id, job.project_id, job.attempt, job.spec, inputs, prefixes)


def _record_progress(session: Session, job: JobRow, updates: Sequence[Progress]) -> None:
    for change in updates:
        # One event for each stage and each whole percent bounds what a long job stores.
        news = change.stage != job.stage or int(change.progress * 100) > int(job.progress * 100)
        job.stage, job.eta_seconds = change.stage, change.eta_seconds
        job.progress = max(job.progress, change.progress)
        if news:
            transitions.record(session, job, "progress")


def _record_metrics(session: Session, job: JobRow, points: Sequence[Measured]) -> None:
    if not points:
        return
    stored = session.execute(
        select(MetricRow.trial, func.max(MetricRow.step), func.max(MetricRow.id))
        .where(MetricRow.job_id == job.id)
        .group_by(MetricRow.trial)
    ).all()
    last_step = {trial: step for trial, step, _ in stored}
    last_id = max((row_id for _, _, row_id in stored), default=0)
    for point in points:
        if point.step <= last_step.get(point.trial, -1):
            continue  # A resumed attempt repeats the steps since its checkpoint.
        for name, value in point.values.items():
            last_id += 1
            where = point.model_dump(include={"trial", "step", "epoch"})
            session.add(MetricRow(job_id=job.id, id=last_id, name=name, value=value, **where))
