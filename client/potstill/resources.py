"""What the service answers with."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from potstill.report import Report

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Stage = Literal["read", "label", "train", "evaluate", "export"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class Resource(BaseModel):
    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Page[Item](Resource):
    data: list[Item]
    has_more: bool
    """If true, ask again with `after` set to the last item's `id`."""


class StoredFile(Resource):
    id: str
    filename: str
    bytes: int
    sha256: str
    created_at: datetime


class JobError(Resource):
    code: str
    message: str
    param: str | None = None
    """The spec field at fault."""


class Job(Resource):
    id: str
    status: Status
    stage: Stage | None
    progress: float
    """From 0 to 1."""
    eta_seconds: float | None
    waiting_reason: str | None = None
    """Why a queued job cannot start."""
    attempt: int
    spec: dict[str, Any]
    error: JobError | None
    report: Report | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.status not in UNFINISHED


class Event(Resource):
    """A job's state just after it changed."""

    id: int
    type: Literal["status", "progress"]
    status: Status
    stage: Stage | None
    progress: float
    message: str | None
    created_at: datetime


class Metric(Resource):
    """One point on a training curve."""

    id: int
    trial: int
    name: str
    step: int
    epoch: float
    value: float


class Artifact(Resource):
    name: str
    bytes: int
    sha256: str


class Delivery(Resource):
    """A job's end, on its way to its webhook or to MLflow."""

    id: str
    """Also the `webhook-id` header."""
    target: Literal["webhook", "mlflow"]
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    outcome: str | None
    """Of the last attempt."""
    created_at: datetime
    attempted_at: datetime | None


class WebhookSecret(Resource):
    secret: str


class Worker(Resource):
    id: str
    hostname: str
    device: str
    queue: str
    slots: int
    protections: list[str]
    """What confines this worker's runners."""
    jobs: list[str]
    """The jobs that it is running."""
    started_at: datetime


class Problem(Resource):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    """Stable, for programs to match on."""
    param: str | None = None
    """The field at fault."""
