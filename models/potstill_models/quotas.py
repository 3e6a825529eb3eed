"""What one project may store and queue."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from potstill_models.errors import TooLarge, TooMany
from potstill_models.settings import Settings
from potstill_models.tables import ArtifactRow, FileRow, JobRow, ProjectRow


@dataclass(frozen=True)
class Room:
    used: int
    allowed: int

    def refuse_over(self, more: int) -> None:
        if self.used + more > self.allowed:
            raise TooLarge(
                "project_full",
                f"The project stores {self.used:,} bytes, and this would pass its limit of "
                f"{self.allowed:,} (POTSTILL_MAX_PROJECT_BYTES). Delete some files or jobs.",
            )


def lock(session: Session, project_id: str) -> None:
    """Hold off the project's other uploads and submissions, so that two cannot share one place."""
    session.get(ProjectRow, project_id, with_for_update={"key_share": True})


def room(session: Session, settings: Settings, project_id: str) -> Room:
    files = select(func.sum(FileRow.bytes)).where(FileRow.project_id == project_id)
    artifacts = (
        select(func.sum(ArtifactRow.bytes)).join(JobRow).where(JobRow.project_id == project_id)
    )
    used = sum(int(session.scalar(total) or 0) for total in (files, artifacts))
    return Room(used, settings.max_project_bytes)


def admit_job(session: Session, settings: Settings, project_id: str) -> None:
    room(session, settings, project_id).refuse_over(1)
    queued = select(func.count()).where(JobRow.project_id == project_id, JobRow.status == "queued")
    if session.execute(queued).scalar_one() >= settings.max_queued_jobs:
        raise TooMany(
            "queue_full",
            f"The project has reached its limit of {settings.max_queued_jobs:,} queued jobs "
            "(POTSTILL_MAX_QUEUED_JOBS). Wait for some, or cancel them.",
        )
