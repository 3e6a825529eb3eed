"""The objects that a job reads, pinned at submission so that nobody deletes them meanwhile."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from potstill.resources import UNFINISHED
from potstill.spec import Spec
from potstill_models.errors import Conflict, Invalid
from potstill_models.settings import Settings
from potstill_models.store import file_key
from potstill_models.tables import ArtifactRow, FileRow, InputRow, JobRow
from potstill_models.uris import Remote

BUNDLE = "student.zip"


def resolve(session: Session, project_id: str, spec: Spec) -> list[InputRow]:
    """Look up what the spec names. The shared locks hold off a delete until the job is saved."""
    rows = [_upload(session, project_id, role, name) for role, name in spec.uploads().items()]
    for role, teacher in spec.teachers().items():
        if teacher.job:
            rows.append(_earlier_student(session, project_id, role, teacher.job))
    return rows


def pin_uris(settings: Settings, project: str, spec: Spec) -> list[InputRow]:
    """Note what each holds now. This asks S3, so call it outside any transaction."""
    remotes = {
        role: (uri, Remote(settings, project, role, uri)) for role, uri in spec.uris().items()
    }
    return [
        InputRow(
            role=role,
            source_id=found.version,
            object_key=uri,
            filename=found.filename,
            sha256=found.version,
        )
        for role, (uri, found) in remotes.items()
    ]


def refuse_if_needed(session: Session, source_id: str, code: str) -> None:
    job_id = session.scalar(
        select(JobRow.id)
        .join(InputRow)
        .where(InputRow.source_id == source_id, JobRow.status.in_(UNFINISHED))
        .limit(1)
    )
    if job_id:
        raise Conflict(code, f"{job_id} still needs {source_id}. Wait for it or cancel it.")


def _upload(session: Session, project_id: str, role: str, file_id: str) -> InputRow:
    file = session.get(FileRow, file_id, with_for_update={"read": True})
    if file is None or file.project_id != project_id:
        message = f"There is no file {file_id!r}. Use the `id` that POST /v1/files answered with."
        raise Invalid("unknown_file", message, f"{role}.file")
    return InputRow(
        role=role,
        source_id=file.id,
        object_key=file_key(project_id, file.id),
        filename=file.filename,
        sha256=file.sha256,
    )


def _earlier_student(session: Session, project_id: str, role: str, job_id: str) -> InputRow:
    job = session.get(JobRow, job_id, with_for_update={"read": True})
    if job is None or job.project_id != project_id:
        raise Invalid("unknown_job", f"There is no job {job_id!r}.", f"{role}.job")
    bundle = session.get(ArtifactRow, {"job_id": job_id, "name": BUNDLE})
    if bundle is None:
        raise Invalid("no_student", f"{job_id} is {job.status}: it has no student.", f"{role}.job")
    return InputRow(
        role=role,
        source_id=job_id,
        object_key=bundle.object_key,
        filename=BUNDLE,
        sha256=bundle.sha256,
    )
