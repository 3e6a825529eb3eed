from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Body, Header, Query, Request, Response

from potstill.resources import Job, Page, Status
from potstill.spec import Spec
from potstill_api.context import NameWindow, Project
from potstill_api.examples import SPECS
from potstill_models import jobs

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post("", status_code=202)
def submit_job(
    project: Project,
    spec: Annotated[Spec, Body(openapi_examples=SPECS)],
    response: Response,
    afterwards: BackgroundTasks,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Job:
    """Queue a job. A repeat with the same `Idempotency-Key` answers with the first job."""
    job = jobs.submit(project.backend, project.project_id, spec, idempotency_key)
    # After the response, so that a broker that is down cannot delay it.
    afterwards.add_task(jobs.ring, project.backend, [spec.device])
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(
    project: Project, request: Request, window: NameWindow, status: Status | None = None
) -> Page[Job]:
    """The project's jobs, newest first. Add `metadata.KEY=VALUE` to filter on metadata."""
    metadata = [
        (name.removeprefix("metadata."), value)
        for name, value in request.query_params.items()
        if name.startswith("metadata.")
    ]
    return jobs.page(project.backend, project.project_id, window, status, metadata)


@router.get("/{job_id}")
async def get_job(
    project: Project,
    job_id: str,
    wait: Annotated[
        float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")
    ] = 0,
) -> Job:
    """The job. With `wait`, the answer comes as soon as the job ends."""
    job = await project.watcher.job(project.project_id, job_id)
    if job.ended or not wait:
        return job
    await project.watcher.until_ended(job_id, wait)
    return await project.watcher.job(project.project_id, job_id)


@router.post("/{job_id}/cancel")
def cancel_job(project: Project, job_id: str) -> Job:
    """Stop a queued or running job. 409 if it has already succeeded or failed."""
    return jobs.cancel(project.backend, project.project_id, job_id)


@router.delete("/{job_id}", status_code=204)
def delete_job(project: Project, job_id: str) -> None:
    """Remove a job with its artifacts, stopping it if it is running."""
    jobs.delete(project.backend, project.project_id, job_id)
