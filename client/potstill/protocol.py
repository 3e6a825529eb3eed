"""What a worker and its runner say to each other, one JSON object a line.

A runner handles untrusted files, so its messages are validated like any other input.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter

from potstill.limits import Limits
from potstill.report import Report
from potstill.resources import Stage
from potstill.spec import HubName, Name, Revision, Spec

# The layout of a job's scratch folder.
INPUTS = "inputs"
MODELS = "models"
OUTPUTS = "outputs"
SHARDS = "shards"
CHECKPOINT = "checkpoint.safetensors"

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
ArtifactName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.]{0,63}$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]


class Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class InputFile(Message):
    filename: str
    sha256: str


class Order(Message):
    """A job for a runner. Each of `inputs` lies in the inputs folder, named after its role."""

    type: Literal["order"] = "order"
    job_id: str
    spec: Spec
    inputs: dict[str, InputFile]
    folder: str
    device: str = "cpu"
    threads: int = 1
    limits: Limits = Limits()
    hub: bool = True
    """Whether the runner may ask for models from the hub."""
    memory_level: int = 0
    """How often the job has run out of memory. Each time, the engine works in smaller pieces."""


class Probe(Message):
    """Asks a runner what this machine offers."""

    type: Literal["probe"] = "probe"
    folder: str


class Machine(Message):
    type: Literal["machine"] = "machine"
    gpus: int
    protections: list[str]


class Progress(Message):
    type: Literal["progress"] = "progress"
    stage: Stage
    progress: Annotated[float, Field(ge=0, le=1)]
    eta_seconds: Annotated[float, Field(ge=0)] | None = None


class Measured(Message):
    type: Literal["measured"] = "measured"
    trial: Count
    step: Count
    epoch: float
    values: Annotated[dict[Name, float], Field(max_length=32)]


class Shard(Message):
    """Soft labels for some rows of one data set, named by a hash of those rows."""

    role: Name
    digest: Digest


class WantShard(Shard):
    """Asks for cached soft labels. The worker answers with an empty line, hit or miss."""

    type: Literal["want_shard"] = "want_shard"


class WroteShard(Shard):
    type: Literal["wrote_shard"] = "wrote_shard"


class WantModel(Message):
    """Asks for a model from the hub. The worker fails the job, or answers with an empty line.

    By then the folder `MODELS / hub.folder_name(hub, revision)` holds a copy of the model's files,
    subfolders included, and last of all `hub.COMMIT_FILE`, with the commit that they came from.
    """

    type: Literal["want_model"] = "want_model"
    hub: HubName
    revision: Revision | None = None


class WroteCheckpoint(Message):
    type: Literal["wrote_checkpoint"] = "wrote_checkpoint"


class Succeeded(Message):
    type: Literal["succeeded"] = "succeeded"
    report: Report
    artifacts: Annotated[set[ArtifactName], Field(max_length=32)]


class Failed(Message):
    type: Literal["failed"] = "failed"
    code: Name
    message: Annotated[str, StringConstraints(max_length=4000)]
    param: Name | None = None


FromRunner = (
    Machine
    | Progress
    | Measured
    | WantModel
    | WantShard
    | WroteShard
    | WroteCheckpoint
    | Succeeded
    | Failed
)
FROM_RUNNER: TypeAdapter[FromRunner] = TypeAdapter(
    Annotated[FromRunner, Field(discriminator="type")]
)
TO_RUNNER: TypeAdapter[Order | Probe] = TypeAdapter(
    Annotated[Order | Probe, Field(discriminator="type")]
)


def encode(message: Message) -> bytes:
    return message.model_dump_json().encode() + b"\n"
