"""The job spec: what a user asks for. A field left out is chosen from the teacher and the data."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    StringConstraints,
    model_validator,
)

# Postgres cannot store NUL in text.
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]
Width = Annotated[StrictInt, Field(ge=1, le=16_384)]

TaskName = Literal["classification", "regression"]
Effort = Literal["quick", "standard", "thorough"]
Device = Literal["auto", "cpu", "gpu"]
Activation = Literal["relu", "gelu", "silu", "tanh", "sigmoid", "leaky_relu", "elu"]


class SpecPart(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class MlpArchitecture(SpecPart):
    """Linear layers with one activation between them. Sizes come from the weights."""

    name: Literal["mlp"]
    activation: Activation
    """Weights do not record it, so it is never guessed."""


class TeacherSpec(SpecPart):
    """The model to copy: give one of `file` and `job`."""

    file: Name | None = None
    """An uploaded ONNX file or state dict."""
    job: Name | None = None
    """An earlier job, whose student becomes the teacher."""
    architecture: MlpArchitecture | None = None
    """Required for a state dict."""
    output: Name | None = None
    """Which output of an ONNX teacher to copy."""
    labels: Annotated[list[Name], Field(min_length=2)] | None = None
    """Class names, in the order of the teacher's output columns."""
    classes: Annotated[list[StrictInt | Name], Field(min_length=2)] | None = None
    """The classes to keep, by index or by name."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.file is None) == (self.job is None):
            raise ValueError("give exactly one of `file` and `job`")
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise ValueError("`labels` names a class twice")
        return self


class DataOptions(SpecPart):
    """How to read a data file."""

    input: Name | None = None
    """The array of an `.npz` file that holds the rows."""
    label: Name | None = None
    """The array that holds labels. Labels are used only when named."""


class DataSpec(DataOptions):
    file: Name
    """An uploaded `.npy` or `.npz` file."""


class MlpStudent(SpecPart):
    """Linear layers with ReLU between them."""

    name: Literal["mlp"] = "mlp"
    hidden: Annotated[list[Width], Field(max_length=16)] | None = None
    """The widths of the hidden layers."""


class KdMethod(SpecPart):
    """α·T²·KL(teacher‖student at T) + (1−α)·cross-entropy on the labelled rows."""

    name: Literal["kd"] = "kd"
    temperature: Annotated[float, Field(ge=0.05, le=100)] | None = None
    alpha: Annotated[float, Field(ge=0, le=1)] | None = None
    """The weight of the teacher's term. With no labels it is 1."""


class LogitsMethod(SpecPart):
    """Least squares on the teacher's outputs."""

    name: Literal["logits"] = "logits"


def _name_from_options(*parts: type[SpecPart]) -> Callable[[Any], Any]:
    """Let `{"hidden": [16]}` stand for `{"name": "mlp", "hidden": [16]}`."""

    def fill(value: Any) -> Any:
        if not isinstance(value, dict) or "name" in value:
            return value
        if not value:
            return None
        part = max(parts, key=lambda part: len(value.keys() & part.model_fields.keys()))
        return {"name": part.model_fields["name"].default, **value}

    return fill


StudentSpec = MlpStudent
MethodSpec = KdMethod | LogitsMethod


class Training(SpecPart):
    effort: Effort = "standard"
    seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] = 0
    epochs: Annotated[StrictInt, Field(ge=1, le=1_000_000)] | None = None
    """Passes over the training rows, real and synthetic."""
    batch_size: Annotated[StrictInt, Field(ge=1, le=65_536)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=10)] | None = None
    """The peak rate, reached after a short warm-up."""
    synthetic_rows: Annotated[StrictInt, Field(ge=0, le=100_000_000)] | None = None
    max_seconds: Annotated[float, Field(gt=0)] | None = None
    """Stop training after this long and keep the best student so far."""


class Spec(SpecPart):
    """A distillation job. Only `teacher` and `transfer_set` are required."""

    teacher: TeacherSpec
    transfer_set: DataSpec
    """The rows that the teacher labels and the student learns from."""
    eval_set: DataSpec | None = None
    """The rows that the report is measured on. By default, a held-out part of the transfer set."""
    task: TaskName | None = None
    student: StudentSpec | None = None
    method: Annotated[
        Annotated[MethodSpec, Field(discriminator="name")] | None,
        BeforeValidator(_name_from_options(*get_args(MethodSpec))),
    ] = None
    training: Training = Training()
    device: Device = "auto"
    metadata: Annotated[dict[Name, Text], Field(max_length=50)] = {}
    """Your own tags. `GET /v1/jobs` filters on them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.method, KdMethod):
            if self.task == "regression":
                raise ValueError("method `kd` needs classes; use `logits` for regression")
            if self.method.alpha == 0 and self.transfer_set.label is None:
                raise ValueError(
                    "`method.alpha` 0 trains on labels alone; set `transfer_set.label`"
                )
        return self

    def uploads(self) -> dict[str, str]:
        """The ids of the files that the job reads, by the field that names each."""
        named = {
            "teacher": self.teacher.file,
            "transfer_set": self.transfer_set.file,
            "eval_set": self.eval_set.file if self.eval_set else None,
        }
        return {role: file_id for role, file_id in named.items() if file_id}
