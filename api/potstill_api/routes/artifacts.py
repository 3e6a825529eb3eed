import re
from mimetypes import guess_type
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from potstill.resources import Artifact, Page
from potstill_api.context import NameWindow, Project
from potstill_models import results
from potstill_models.errors import NotFound

router = APIRouter(prefix="/v1/jobs/{job_id}/artifacts", tags=["artifacts"])

OptionalHeader = Annotated[str | None, Header()]


@router.get("")
def list_artifacts(project: Project, job_id: str, window: NameWindow) -> Page[Artifact]:
    """What the job produced, by name. Empty until it succeeds."""
    return results.artifacts(project.backend, project.project_id, job_id, window)


@router.get(
    "/{name}",
    response_class=Response,
    responses={
        200: {
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            }
        },
        206: {"description": "The range that was asked for."},
        304: {"description": "`If-None-Match` matched."},
    },
)
async def download_artifact(
    project: Project,
    job_id: str,
    name: str,
    range: OptionalHeader = None,
    if_range: OptionalHeader = None,
    if_none_match: OptionalHeader = None,
) -> Response:
    """Download an artifact, or one byte range of it. The ETag is its SHA-256."""
    row = await run_in_threadpool(
        results.artifact, project.backend, project.project_id, job_id, name
    )
    etag = f'"{row.sha256}"'
    headers = {
        "ETag": etag,
        "Accept-Ranges": "bytes",
        "Content-Disposition": f'attachment; filename="{row.name}"',
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox",  # A runner wrote it, so it gets none of our origin.
    }
    if if_none_match and (etag in if_none_match or if_none_match == "*"):
        return Response(status_code=304, headers=headers)
    part = _byte_range(range, row.bytes) if range and if_range in (None, etag) else None
    start, end = part or (0, row.bytes)
    headers["Content-Length"] = str(end - start)
    if part:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{row.bytes}"
    try:
        body = await project.backend.store.stream(row.object_key, start, end)
    except FileNotFoundError:
        raise NotFound("artifact", name) from None
    media_type = guess_type(row.name)[0] or "application/octet-stream"
    return StreamingResponse(body, 206 if part else 200, headers, media_type)


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """Start and exclusive end. RFC 9110 lets a server ignore several ranges or a malformed one."""
    match = re.fullmatch(r"bytes=([0-9]{0,20})-([0-9]{0,20})", header.strip())
    first, last = match.groups() if match else ("", "")
    if not (first or last) or (first and last and int(last) < int(first)):
        return None
    if first:
        start, end = int(first), min(int(last) + 1, size) if last else size
    else:
        start, end = max(size - int(last), 0), size
    if start >= end:
        detail = f"The artifact has {size} bytes."
        raise HTTPException(416, detail, {"Content-Range": f"bytes */{size}"})
    return start, end
