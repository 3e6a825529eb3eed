"""Uploaded files."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from potstill.resources import Page, StoredFile
from potstill_models import inputs, label_caches, quotas
from potstill_models.backend import Backend
from potstill_models.errors import NotFound, TooLarge
from potstill_models.paging import Window
from potstill_models.store import file_key
from potstill_models.tables import FileRow


def record(backend: Backend, row: FileRow) -> StoredFile:
    """Publish a file whose bytes are already in the store, if the project has room for it."""
    try:
        with backend.database.write() as session:
            quotas.lock(session, row.project_id)
            quotas.room(session, backend.settings, row.project_id).refuse_over(row.bytes)
            session.add(row)
    except TooLarge:
        backend.store.discard(file_key(row.project_id, row.id))
        raise
    return StoredFile.model_validate(row)


def room(backend: Backend, project_id: str) -> quotas.Room:
    with backend.database.read() as session:
        return quotas.room(session, backend.settings, project_id)


def get(backend: Backend, project_id: str, file_id: str) -> StoredFile:
    with backend.database.read() as session:
        return StoredFile.model_validate(_find(session, project_id, file_id))


def page(backend: Backend, project_id: str, window: Window, **equal: object) -> Page[StoredFile]:
    with backend.database.read() as session:
        query = select(FileRow).filter_by(project_id=project_id, **equal)
        rows, has_more = window.of(session, query, FileRow.id, descending=True)
        return Page[StoredFile].model_validate({"data": rows, "has_more": has_more})


def delete(backend: Backend, project_id: str, file_id: str) -> None:
    """Remove the file and the cached soft labels made from it."""
    with backend.database.write() as session:
        row = _find(session, project_id, file_id, lock=True)
        inputs.refuse_if_needed(session, file_id, "file_in_use")
        session.delete(row)
        stale = label_caches.forget(session, project_id, row.sha256)
    backend.store.discard(file_key(project_id, file_id))
    for prefix in stale:
        backend.store.discard(under=prefix)


def _find(session: Session, project_id: str, file_id: str, *, lock: bool = False) -> FileRow:
    row = session.get(FileRow, file_id, with_for_update=lock or None)
    if row is None or row.project_id != project_id:
        raise NotFound("file", file_id)
    return row
