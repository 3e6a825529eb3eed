"""The tables. Change them only together with a revision in `potstill_migrations`."""

import secrets
import time
from datetime import UTC, datetime
from typing import Annotated, Any

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    cast,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from potstill.report import Report


def new_id(prefix: str) -> str:
    """An id that sorts by age, so that lists page on the primary key."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite forgets time zones; Postgres answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class StoredReport(TypeDecorator[Report]):
    """JSON that is read as text, which pydantic parses and checks in one pass."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: Report | None, dialect: Dialect) -> dict[str, Any] | None:
        return value.model_dump(mode="json") if value else None

    def column_expression(self, column: ColumnElement[Report]) -> ColumnElement[Report]:
        return cast(column, _ReportText())


class _ReportText(TypeDecorator[Report]):
    impl = Text
    cache_ok = True

    def process_result_value(self, value: str | None, dialect: Dialect) -> Report | None:
        return Report.model_validate_json(value) if value else None


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        int: BigInteger,
        float: Double,
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
        Report: StoredReport,
    }


Key = Annotated[str, mapped_column(primary_key=True)]
Position = Annotated[int, mapped_column(primary_key=True, autoincrement=False)]
ProjectId = Annotated[str, mapped_column(ForeignKey("projects.id"))]
OwningJob = Annotated[
    str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, sort_order=-1)
]
Created = Annotated[datetime, mapped_column(default=now)]


class ProjectRow(Base):
    __tablename__ = "projects"

    id: Mapped[Key]
    name: Mapped[str] = mapped_column(unique=True)
    webhook_secret: Mapped[str | None]
    created_at: Mapped[Created]


class KeyRow(Base):
    __tablename__ = "api_keys"

    id: Mapped[Key]
    project_id: Mapped[ProjectId]
    sha256: Mapped[str] = mapped_column(unique=True)
    operator: Mapped[bool]
    read_only: Mapped[bool] = mapped_column(server_default=false())
    bootstrap: Mapped[bool]
    replaced: Mapped[bool] = mapped_column(server_default=false())
    """Whether it was revoked only because another key became the bootstrap key."""
    created_at: Mapped[Created]
    revoked_at: Mapped[datetime | None]
    """In the future, for a key that has been rotated and still works."""


class FileRow(Base):
    __tablename__ = "files"
    __table_args__ = (Index(None, "project_id", "id"), Index(None, "project_id", "sha256"))

    id: Mapped[Key]
    project_id: Mapped[ProjectId]
    filename: Mapped[str]
    bytes: Mapped[int]
    sha256: Mapped[str]
    created_at: Mapped[Created]


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("project_id", "idempotency_key"),
        Index(None, "project_id", "id"),
        Index(None, "project_id", "status", "id"),
        Index(None, "project_id", "claimed_at"),
        Index(None, "status", "id"),
    )

    id: Mapped[Key]
    project_id: Mapped[ProjectId]
    idempotency_key: Mapped[str | None]
    spec: Mapped[dict[str, Any]]
    device: Mapped[str]
    priority: Mapped[int] = mapped_column(server_default="0")
    status: Mapped[str] = mapped_column(default="queued")
    stage: Mapped[str | None]
    progress: Mapped[float] = mapped_column(default=0)
    eta_seconds: Mapped[float | None]
    attempt: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    memory_level: Mapped[int] = mapped_column(default=0)
    worker_id: Mapped[str | None]
    # These three are in seconds of the database's clock.
    claimed_at: Mapped[float] = mapped_column(default=0)
    not_before: Mapped[float] = mapped_column(default=0)
    # While running, when the lease ends. While queued, when to ring the queue again.
    due: Mapped[float]
    last_event: Mapped[int] = mapped_column(default=0)
    error: Mapped[dict[str, Any] | None]
    report: Mapped[Report | None]
    created_at: Mapped[Created]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class InputRow(Base):
    """One thing that a job reads: an upload, an earlier job's student, or a URI.

    For a URI, `object_key` is that, and `sha256` is of its objects' names, sizes and ETags.
    """

    __tablename__ = "job_inputs"

    job_id: Mapped[OwningJob]
    role: Mapped[Key]
    source_id: Mapped[str] = mapped_column(index=True)
    object_key: Mapped[str]
    filename: Mapped[str]
    sha256: Mapped[str]


class TagRow(Base):
    """One entry of a job's `metadata`, kept apart so that filters use an index."""

    __tablename__ = "job_tags"
    __table_args__ = (Index(None, "digest", "job_id"),)

    job_id: Mapped[OwningJob]
    digest: Mapped[Key]


class EventRow(Base):
    __tablename__ = "job_events"

    job_id: Mapped[OwningJob]
    id: Mapped[Position]
    type: Mapped[str]
    status: Mapped[str]
    stage: Mapped[str | None]
    progress: Mapped[float]
    message: Mapped[str | None]
    created_at: Mapped[Created]


class MetricRow(Base):
    __tablename__ = "job_metrics"

    job_id: Mapped[OwningJob]
    id: Mapped[Position]
    trial: Mapped[int]
    name: Mapped[str]
    step: Mapped[int]
    epoch: Mapped[float]
    value: Mapped[float]


class ArtifactRow(Base):
    __tablename__ = "job_artifacts"

    job_id: Mapped[OwningJob]
    name: Mapped[Key]
    object_key: Mapped[str]
    bytes: Mapped[int]
    sha256: Mapped[str]


class LabelCacheRow(Base):
    """Says that the soft labels under `prefix` were made from a file with this content."""

    __tablename__ = "label_caches"

    project_id: Mapped[ProjectId] = mapped_column(primary_key=True)
    source_sha256: Mapped[Key]
    prefix: Mapped[Key]
    used_at: Mapped[datetime]


class DeliveryRow(Base):
    """A job's end, to be told to something outside."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "status", "due"),)

    job_id: Mapped[OwningJob]
    target: Mapped[Key]
    id: Mapped[str]
    status: Mapped[str] = mapped_column(default="pending")
    attempts: Mapped[int] = mapped_column(default=0)
    due: Mapped[float] = mapped_column(default=0)
    outcome: Mapped[str | None]
    created_at: Mapped[Created]
    attempted_at: Mapped[datetime | None]


class CounterRow(Base):
    """One series of the metrics, which all processes add to."""

    __tablename__ = "counters"

    name: Mapped[Key]
    labels: Mapped[Key]
    value: Mapped[float]


class WorkerRow(Base):
    __tablename__ = "workers"

    id: Mapped[Key]
    hostname: Mapped[str]
    device: Mapped[str]
    queue: Mapped[str]
    slots: Mapped[int]
    protections: Mapped[list[str]]
    alive_until: Mapped[float]
    started_at: Mapped[Created]
