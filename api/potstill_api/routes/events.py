from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.concurrency import run_in_threadpool

from potstill.resources import Event, Metric, Page
from potstill_api import problems
from potstill_api.context import Context, PositionWindow, Project
from potstill_models import results
from potstill_models.paging import Window

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["jobs"])

_KEEP_ALIVE_SECONDS = 15


@router.get(
    "/events",
    response_model=Page[Event],
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def list_events(
    project: Project,
    request: Request,
    job_id: str,
    window: PositionWindow,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None,
) -> Page[Event] | Response:
    """A page of events, or with `Accept: text/event-stream` a stream that ends with the job."""
    scope = (project.backend, project.project_id, job_id)
    if "text/event-stream" not in request.headers.get("Accept", ""):
        return await run_in_threadpool(results.events, *scope, window)
    await project.watcher.job(
        project.project_id, job_id
    )  # An unknown job must be a 404, not an empty stream.
    after = int(window.after or 0) if last_event_id is None else last_event_id
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(_follow(project, job_id, after), headers=headers)


@router.get("/metrics")
def list_metrics(project: Project, job_id: str, window: PositionWindow) -> Page[Metric]:
    """The training curves, one point an item."""
    return results.metrics(project.backend, project.project_id, job_id, window)


async def _follow(project: Context, job_id: str, after: int) -> AsyncIterator[bytes]:
    scope = (project.backend, project.project_id, job_id)
    while not project.watcher.closing:
        try:
            # In this order: once the job has ended, the page is sure to hold its last event.
            job = await project.watcher.job(project.project_id, job_id)
            page = await run_in_threadpool(results.events, *scope, Window(1000, after))
        except problems.EXPECTED:
            return  # Deleted, or an outage. A client that reconnects is told which.
        for event in page.data:
            after = event.id
            yield format_sse_event(data_str=event.model_dump_json(), id=str(event.id))
        if page.has_more:
            continue
        if job.ended:
            return
        if not page.data:
            yield format_sse_event(comment="keep-alive")
        await project.watcher.until_event_after(job_id, after, _KEEP_ALIVE_SECONDS)
