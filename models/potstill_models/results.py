"""What a job has produced so far: events, curves, artifacts and deliveries."""

from typing import Any

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute

from potstill.resources import Artifact, Delivery, Event, Metric, Page
from potstill_models import jobs
from potstill_models.backend import Backend
from potstill_models.errors import Conflict, NotFound
from potstill_models.paging import Window
from potstill_models.tables import ArtifactRow, DeliveryRow, EventRow, MetricRow


def events(backend: Backend, project_id: str, job_id: str, window: Window) -> Page[Event]:
    return _page(Page[Event], EventRow.id, backend, project_id, job_id, window)


def metrics(backend: Backend, project_id: str, job_id: str, window: Window) -> Page[Metric]:
    return _page(Page[Metric], MetricRow.id, backend, project_id, job_id, window)


def artifacts(backend: Backend, project_id: str, job_id: str, window: Window) -> Page[Artifact]:
    return _page(Page[Artifact], ArtifactRow.name, backend, project_id, job_id, window)


def deliveries(backend: Backend, project_id: str, job_id: str, window: Window) -> Page[Delivery]:
    return _page(Page[Delivery], DeliveryRow.id, backend, project_id, job_id, window)


def artifact(backend: Backend, project_id: str, job_id: str, name: str) -> ArtifactRow:
    with backend.database.read() as session:
        job = jobs.find(session, project_id, job_id)
        if job.status != "succeeded":
            raise Conflict("no_artifacts", f"{job_id} is {job.status}: it has no artifacts.")
        row = session.get(ArtifactRow, {"job_id": job_id, "name": name})
    if row is None:
        raise NotFound("artifact", name)
    return row


def _page[Answer: BaseModel](
    answer: type[Answer],
    key: InstrumentedAttribute[Any],
    backend: Backend,
    project_id: str,
    job_id: str,
    window: Window,
) -> Answer:
    table: Any = key.class_
    with backend.database.read() as session:
        jobs.find(session, project_id, job_id)
        rows, has_more = window.of(session, select(table).where(table.job_id == job_id), key)
        return answer.model_validate({"data": rows, "has_more": has_more})
