from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from potstill.resources import Page, StoredFile
from potstill_api import uploads
from potstill_api.context import NameWindow, Project
from potstill_models import files

router = APIRouter(prefix="/v1/files", tags=["files"])

_BINARY = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
        },
    },
}


@router.post("", status_code=201, openapi_extra={"requestBody": _BODY})
async def upload_file(
    project: Project,
    request: Request,
    response: Response,
    filename: Annotated[str | None, Query(max_length=1000, examples=["teacher.onnx"])] = None,
) -> StoredFile:
    """Upload a teacher or a data set, as the raw body or as a form with one file."""
    file = await uploads.receive(project.backend, project.project_id, request, filename)
    response.headers["Location"] = f"/v1/files/{file.id}"
    return file


@router.get("")
def list_files(
    project: Project,
    window: NameWindow,
    sha256: str | None = None,
    bytes: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Page[StoredFile]:
    """The project's files, newest first. The filters find one that need not be uploaded again."""
    equal = {name: x for name, x in (("sha256", sha256), ("bytes", bytes)) if x is not None}
    return files.page(project.backend, project.project_id, window, **equal)


@router.get("/{file_id}")
def get_file(project: Project, file_id: str) -> StoredFile:
    return files.get(project.backend, project.project_id, file_id)


@router.delete("/{file_id}", status_code=204)
def delete_file(project: Project, file_id: str) -> None:
    """Remove a file and the cached soft labels made from it. 409 while a job still needs it."""
    files.delete(project.backend, project.project_id, file_id)
