"""What a user can do with jobs."""

import hashlib
import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from potstill.resources import UNFINISHED, Job, Page, Status
from potstill.spec import Spec
from potstill_models import addresses, inputs, label_caches, quotas, transitions, workers
from potstill_models.backend import Backend
from potstill_models.database import DATABASE_DOWN, clock
from potstill_models.errors import Conflict, Invalid, NotFound
from potstill_models.paging import Window
from potstill_models.queue import QUEUES_FOR_DEVICE
from potstill_models.store import checkpoint_key, job_prefix
from potstill_models.tables import ArtifactRow, InputRow, JobRow, ProjectRow, TagRow, new_id

_log = logging.getLogger(__name__)


def submit(backend: Backend, project_id: str, spec: Spec, idempotency_key: str | None) -> Job:
    """Commit a queued job. Call `ring` afterwards: a worker must never wake before the row."""
    document = spec.model_dump(mode="json", exclude_none=True)
    pinned = _look_outside(backend, project_id, spec, idempotency_key)
    with backend.database.write() as session:
        quotas.lock(session, project_id)  # Also makes twin requests take turns.
        if idempotency_key and (twin := _with_key(session, project_id, idempotency_key)):
            if twin.spec != document:
                message = f"That Idempotency-Key made {twin.id}, with another spec. Use a new key."
                raise Invalid("idempotency_key_reused", message)
            return _present(session, [twin])[0]
        if not backend.settings.hub:
            _refuse_hub(spec)
        quotas.admit_job(session, backend.settings, project_id)
        needed = inputs.resolve(session, project_id, spec) + pinned
        job = JobRow(
            id=new_id("job"),
            project_id=project_id,
            idempotency_key=idempotency_key,
            spec=document,
            device=spec.device,
            priority=spec.priority or 0,
            due=clock() + backend.settings.sweep_seconds,
        )
        session.add(job)
        session.flush()
        for row in needed:
            row.job_id = job.id
        session.add_all(needed)
        session.add_all(TagRow(job_id=job.id, digest=_tag(*tag)) for tag in spec.metadata.items())
        transitions.record(session, job, "status")
        return _present(session, [job])[0]


def ring(backend: Backend, devices: Iterable[str]) -> None:
    """Wake a worker for each waiting job's device. A worker that starts later wakes itself."""
    try:
        with backend.database.read() as session:
            live = workers.live_queues(session)
    except DATABASE_DOWN as error:
        _log.warning("Could not ring; the sweeper will: %s", error)
        return
    for device in devices:
        for queue in QUEUES_FOR_DEVICE[device]:
            if queue in live:  # Messages would pile up for ever in a queue that nobody reads.
                backend.queue.ring(queue)


def several(backend: Backend, wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], Job]:
    """The jobs that exist, by their project's id and their own."""
    query = select(JobRow).where(JobRow.id.in_([job_id for _, job_id in wanted]))
    with backend.database.read() as session:
        rows = [row for row in session.scalars(query) if (row.project_id, row.id) in wanted]
        answers = zip(rows, _present(session, rows), strict=True)
        return {(row.project_id, row.id): job for row, job in answers}


def page(
    backend: Backend,
    project_id: str,
    window: Window,
    status: Status | None,
    metadata: Iterable[tuple[str, str]],
) -> Page[Job]:
    query = select(JobRow).where(JobRow.project_id == project_id)
    if status:
        query = query.where(JobRow.status == status)
    for tag in metadata:
        query = query.where(JobRow.id.in_(select(TagRow.job_id).where(TagRow.digest == _tag(*tag))))
    with backend.database.read() as session:
        rows, has_more = window.of(session, query, JobRow.id, descending=True)
        return Page[Job](data=_present(session, rows), has_more=has_more)


def cancel(backend: Backend, project_id: str, job_id: str) -> Job:
    """End the job now. Its worker finds the lease gone at the next heartbeat."""
    with backend.database.write() as session:
        job = find(session, project_id, job_id, lock=True)
        if job.status in UNFINISHED:
            transitions.end(session, job, "cancelled")
        elif job.status != "cancelled":
            raise Conflict("job_ended", f"{job_id} has already {job.status}.")
        answer = _present(session, [job])[0]
    if job.attempt:
        backend.store.discard(checkpoint_key(project_id, job_id))
    return answer


def delete(backend: Backend, project_id: str, job_id: str) -> None:
    with backend.database.write() as session:
        job = find(session, project_id, job_id, lock=True)
        inputs.refuse_if_needed(session, job_id, "job_in_use")
        bundle = session.get(ArtifactRow, {"job_id": job_id, "name": inputs.BUNDLE})
        stale = label_caches.forget(session, project_id, bundle.sha256) if bundle else set()
        session.delete(job)
    for prefix in (job_prefix(project_id, job_id), *stale):
        backend.store.discard(under=prefix)


def versions(backend: Backend, job_ids: Collection[str]) -> dict[str, tuple[int, bool]]:
    """For each job that exists, its newest event's id and whether it has ended."""
    query = select(JobRow.id, JobRow.last_event, JobRow.status).where(JobRow.id.in_(job_ids))
    with backend.database.read() as session:
        rows = session.execute(query)
        return {job_id: (event, status not in UNFINISHED) for job_id, event, status in rows}


def find(session: Session, project_id: str, job_id: str, *, lock: bool = False) -> JobRow:
    job = session.get(JobRow, job_id, with_for_update=lock or None)
    if job is None or job.project_id != project_id:
        raise NotFound("job", job_id)
    return job


def _look_outside(backend: Backend, project_id: str, spec: Spec, key: str | None) -> list[InputRow]:
    """Check the webhook and the URIs, which may be slow. A repeat gets its first answer anyway."""
    if not (spec.webhook or spec.uris()):
        return []
    with backend.database.read() as session:
        project = session.get_one(ProjectRow, project_id).name
        is_repeat = bool(key and _with_key(session, project_id, key))
    try:
        if spec.webhook:
            with suppress(OSError):  # A name may resolve later. It is checked again when used.
                addresses.resolve(spec.webhook.url, backend.settings)
        return inputs.pin_uris(backend.settings, project, spec)
    except Invalid:
        if is_repeat:
            return []
        raise


def _refuse_hub(spec: Spec) -> None:
    for field, part in {**spec.teachers(), "student": spec.student}.items():
        if getattr(part, "hub", None):
            message = "This service does not use the hub (POTSTILL_HUB). Upload the model as a zip."
            raise Invalid("hub_disabled", message, f"{field}.hub")


def _with_key(session: Session, project_id: str, key: str) -> JobRow | None:
    return session.scalar(
        select(JobRow).where(JobRow.project_id == project_id, JobRow.idempotency_key == key)
    )


def _tag(key: str, value: str) -> str:
    return hashlib.sha256(f"{key}\0{value}".encode()).hexdigest()[:32]


def _present(session: Session, rows: Sequence[JobRow]) -> list[Job]:
    answers = [Job.model_validate(row) for row in rows]
    queued = [(row, job) for row, job in zip(rows, answers, strict=True) if row.status == "queued"]
    live = set(workers.live_queues(session) if queued else ())
    for row, job in queued:
        if live.isdisjoint(QUEUES_FOR_DEVICE[row.device]):
            job.waiting_reason = _NO_WORKER[row.device]
    return answers


_NO_WORKER = {
    "auto": "No worker is running. Start one with `potstill worker`.",
    "cpu": "No cpu worker is running. Start one with `potstill worker --device cpu`.",
    "gpu": "No gpu worker is running. Start one with `potstill worker --device cuda`, "
    'or submit again with "device": "auto".',
}
