"""Removes objects that no row refers to. Safe to run in many processes."""

from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from potstill.resources import UNFINISHED
from potstill_models.backend import Backend
from potstill_models.store import file_key, job_prefix
from potstill_models.tables import ArtifactRow, FileRow, JobRow, LabelCacheRow, ProjectRow, now


def collect(backend: Backend) -> Iterator[str]:
    """Look at one object for each item taken, so that a caller can stop at any time.

    An object is written before its row, so young ones are spared. So is everything outside the
    prefixes of this database's projects, such as another service's objects in the same bucket.
    """
    settings, store = backend.settings, backend.store
    before = now() - timedelta(seconds=settings.garbage_seconds)
    unused = LabelCacheRow.used_at < now() - timedelta(seconds=settings.label_cache_seconds)
    with backend.database.write() as session:
        session.execute(delete(LabelCacheRow).where(unused))
        project_ids = session.scalars(select(ProjectRow.id)).all()
    for project_id in project_ids:
        store.drop_unfinished(project_id, before)
        with backend.database.read() as session:
            wanted = _wanted(session, project_id)
        for key in store.written(project_id, before):
            if key not in wanted and "/".join(key.split("/")[:3]) not in wanted:
                store.delete(key)
            yield key


def _wanted(session: Session, project_id: str) -> set[str]:
    """The keys that rows refer to, and the prefixes under which everything is in use."""
    theirs = JobRow.project_id == project_id
    # Jobs before artifacts: one that ends in between is then found by the first query.
    jobs = session.scalars(select(JobRow.id).where(theirs, JobRow.status.in_(UNFINISHED))).all()
    files = session.scalars(select(FileRow.id).where(FileRow.project_id == project_id)).all()
    caches = select(LabelCacheRow.prefix).where(LabelCacheRow.project_id == project_id)
    return {
        *(job_prefix(project_id, job_id) for job_id in jobs),
        *(file_key(project_id, file_id) for file_id in files),
        *session.scalars(select(ArtifactRow.object_key).join(JobRow).where(theirs)),
        *session.scalars(caches),
    }
