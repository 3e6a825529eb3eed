"""What a worker can do with jobs. Every write after the claim is guarded by `attempt`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session, aliased

from potstill.protocol import Measured, Progress
from potstill.report import Report
from potstill.resources import JobError
from potstill_models import label_caches, transitions
from potstill_models.backend import Backend
from potstill_models.database import clock
from potstill_models.tables import ArtifactRow, InputRow, JobRow, MetricRow, ProjectRow, now

Update = Progress | Measured
OUT_OF_MEMORY = "out_of_memory"


class LeaseLost(Exception):
    """The job was cancelled, deleted or given to another attempt."""


@dataclass(frozen=True)
class Lease:
    """One attempt's right to run a job."""

    backend: Backend
    job_id: str
    project_id: str
    project_name: str
    attempt: int
    memory_level: int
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
            job.report = report
            session.add_all(artifacts)
            transitions.end(session, job, "succeeded")
            if self.backend.settings.mlflow_url:
                transitions.announce(session, job, "mlflow")

    def fail(self, updates: Sequence[Update], error: JobError) -> None:
        with self._held(updates) as (session, job):
            transitions.end(session, job, "failed", error)

    def retry(self, error: JobError, delay: float = 0) -> bool:
        """Count a failure. Returns whether the job gets another attempt."""
        with self._held() as (session, job):
            if error.code == OUT_OF_MEMORY:
                job.memory_level += 1
            transitions.count_failure(session, job, error, delay)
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
    """Take a job for a worker on this queue: the first of the project whose turn it is."""
    with backend.database.write() as session:
        for project_id in session.scalars(_projects_in_turn(queue)).all():
            if job := _take(session, backend, worker_id, queue, project_id):
                break
        else:
            return None
        transitions.record(session, job, "status")
        inputs = session.scalars(select(InputRow).where(InputRow.job_id == job.id)).all()
        prefixes = label_caches.register(session, job, inputs)
        name = session.get_one(ProjectRow, project_id).name
        return Lease(
            backend,
            job.id,
            project_id,
            name,
            job.attempt,
            job.memory_level,
            job.spec,
            inputs,
            prefixes,
        )


def _waiting(queue: str) -> Select[str]:
    return select(JobRow.id).where(
        JobRow.status == "queued", JobRow.device.in_((queue, "auto")), JobRow.not_before <= clock()
    )


def _projects_in_turn(queue: str) -> Select[str]:
    """Fewest running jobs first, then longest unserved, so that no backlog starves another."""
    job = aliased(JobRow)
    theirs = job.project_id == ProjectRow.id
    running = select(func.count(job.id)).where(theirs, job.status == "running")
    served_at = select(func.max(job.claimed_at)).where(theirs)
    return (
        select(ProjectRow.id)
        .where(_waiting(queue).where(JobRow.project_id == ProjectRow.id).exists())
        .order_by(running.scalar_subquery(), served_at.scalar_subquery(), ProjectRow.id)
    )


def _take(
    session: Session, backend: Backend, worker_id: str, queue: str, project_id: str
) -> JobRow | None:
    first = (
        _waiting(queue)
        .where(JobRow.project_id == project_id)
        .order_by(JobRow.priority.desc(), JobRow.id)
        .limit(1)
        .with_for_update(skip_locked=True)
    )
    return session.scalar(
        update(JobRow)
        .where(JobRow.id == first.scalar_subquery(), JobRow.status == "queued")
        .values(
            status="running",
            stage="read",
            attempt=JobRow.attempt + 1,
            worker_id=worker_id,
            claimed_at=clock(),
            due=clock() + backend.settings.lease_seconds,
            started_at=func.coalesce(JobRow.started_at, now()),
        )
        .returning(JobRow)
        .execution_options(synchronize_session=False)
    )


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
