"""Where cached soft labels live, and which files they were made from."""

import hashlib
from collections.abc import Iterable

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from potstill_models.database import upsert
from potstill_models.tables import FileRow, InputRow, JobRow, LabelCacheRow, now

_DATA_SETS = ("transfer_set", "eval_set")


def register(session: Session, job: JobRow, inputs: Iterable[InputRow]) -> dict[str, str]:
    """The store prefix for the soft labels of each data set among a job's inputs.

    The service derives it from content that it hashed itself, so a runner can reach only the
    labels of its own project, teacher and data. A hub teacher counts by its name: the runner puts
    the commit into the name of each shard.
    """
    hashes = {row.role: row.sha256 for row in inputs}
    # From the stored document: a spec that this version cannot parse must fail its job, not claims.
    teacher = job.spec.get("teacher") or {}
    members = {f"teacher.ensemble.{n}": each for n, each in enumerate(teacher.get("ensemble", ()))}
    named = members or ({"teacher": teacher} if teacher else {})
    teachers = [hashes.get(role) or f"hub:{each.get('hub')}" for role, each in named.items()]
    data_sets = {role: hashes[role] for role in _DATA_SETS if role in hashes}
    project_id = job.project_id
    prefixes, rows = {}, set()
    for role, data in data_sets.items():
        pair = hashlib.sha256("".join([*teachers, data]).encode()).hexdigest()
        prefixes[role] = f"{project_id}/labels/{pair}"
        rows |= {(source, prefixes[role]) for source in (*teachers, data)}
    for source, prefix in sorted(rows):  # In one order, so that two claims cannot deadlock.
        session.execute(
            upsert(session, LabelCacheRow)
            .values(project_id=project_id, source_sha256=source, prefix=prefix, used_at=now())
            .on_conflict_do_update(
                index_elements=["project_id", "source_sha256", "prefix"], set_={"used_at": now()}
            )
        )
    return prefixes


def forget(session: Session, project_id: str, sha256: str) -> set[str]:
    """Drop the caches made from deleted content, unless the project holds another copy of it.

    Returns their prefixes, to be emptied once the transaction has committed.
    """
    copy = select(FileRow.id).where(FileRow.project_id == project_id, FileRow.sha256 == sha256)
    if session.scalar(copy.limit(1)):
        return set()
    ours = LabelCacheRow.project_id == project_id
    made_from = select(LabelCacheRow.prefix).where(ours, LabelCacheRow.source_sha256 == sha256)
    prefixes = set(session.scalars(made_from))
    session.execute(delete(LabelCacheRow).where(ours, LabelCacheRow.prefix.in_(prefixes)))
    return prefixes
