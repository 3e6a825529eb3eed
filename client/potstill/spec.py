"""The job spec: what a user asks for. A field left out is chosen from the teacher and the data."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictInt,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

# Postgres cannot store NUL in text.
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]
Width = Annotated[StrictInt, Field(ge=1, le=16_384)]

_WORD = r"[A-Za-z0-9_]+([.-]+[A-Za-z0-9_]+)*"
HubName = Annotated[str, StringConstraints(max_length=200, pattern=f"^{_WORD}(/{_WORD})?$")]
Revision = Annotated[str, StringConstraints(max_length=200, pattern=f"^{_WORD}(/{_WORD})*$")]
Side = Annotated[StrictInt, Field(ge=1, le=4096)]

TaskName = Literal["classification", "regression", "embedding"]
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


class LibraryArchitecture(SpecPart):
    """An image model that timm or torchvision defines, such as `timm:resnet18`."""

    name: Annotated[str, StringConstraints(max_length=200, pattern=r"^(timm|torchvision):[\w.]+$")]


def _architecture_by_name(value: Any) -> Any:
    """A bare name stands for `{"name": …}`."""
    return {"name": value} if isinstance(value, str) else value


def _architecture_family(value: Any) -> str:
    name = value.get("name", "mlp") if isinstance(value, dict) else getattr(value, "name", "")
    return "mlp" if name == "mlp" else "library"


Architecture = Annotated[
    Annotated[MlpArchitecture, Tag("mlp")] | Annotated[LibraryArchitecture, Tag("library")],
    Discriminator(_architecture_family),
    BeforeValidator(_architecture_by_name),
]
_Positive = Annotated[float, Field(gt=0)]


class Preprocess(SpecPart):
    """How pixels from 0 to 255 become the teacher's input: (pixel × scale − mean) / std."""

    size: Side | tuple[Side, Side] | None = None
    """One side, or height and width."""
    scale: _Positive | None = None
    """By default 1/255. A scale above 1 divides, so 255 means the same."""
    mean: float | Annotated[list[float], Field(min_length=1, max_length=3)] | None = None
    std: _Positive | Annotated[list[_Positive], Field(min_length=1, max_length=3)] | None = None


class Stored(SpecPart):
    """Where a model comes from."""

    file: Name | None = None
    """An uploaded model."""
    hub: HubName | None = None
    """A model on the Hugging Face hub."""
    revision: Revision | None = None
    """A branch, tag or commit of `hub`. The report names the commit that was used."""

    @model_validator(mode="after")
    def _check_revision(self) -> Self:
        if self.revision and not self.hub:
            raise ValueError("`revision` applies only to `hub`")
        return self


class TeacherSpec(Stored):
    """The model to copy: give one of `file`, `hub` and `job`."""

    job: Name | None = None
    """An earlier job, whose student becomes the teacher."""
    architecture: Architecture | None = None
    """Required for a state dict."""
    preprocess: Preprocess | None = None
    """Required to give pixels to a teacher whose file does not say how it wants them."""
    columns: Annotated[list[Name], Field(min_length=1, max_length=100_000)] | None = None
    """For a teacher that takes one tensor: the table's columns, in the order of its features."""
    output: Name | None = None
    """Which output of an ONNX teacher to copy."""
    labels: Annotated[list[Name], Field(min_length=2)] | None = None
    """Class names, in the order of the teacher's output columns."""
    classes: Annotated[list[StrictInt | Name], Field(min_length=2)] | None = None
    """The classes to keep, by index or by name."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.file, self.hub, self.job].count(None) != 2:
            raise ValueError("give exactly one of `file`, `hub` and `job`")
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise ValueError("`labels` names a class twice")
        return self


class DataOptions(SpecPart):
    """How to read a data file."""

    input: Name | tuple[Name, Name] | None = None
    """The array of an `.npz` file, the column of text, or two columns for pairs of texts."""
    label: Name | None = None
    """The array or column that holds labels. Labels are used only when named."""
    label_folders: bool = False
    """Whether an image's folder is its label."""
    slice: Name | None = None
    """An array or column whose values group the report's figures."""
    encoding: Name | None = None
    """Of a text file that is not UTF-8, such as `cp1252`."""


class DataSpec(DataOptions):
    file: Name
    """An uploaded array, table, text file or archive of images."""


class MlpStudent(SpecPart):
    """Linear layers with ReLU between them."""

    name: Literal["mlp"] = "mlp"
    hidden: Annotated[list[Width], Field(max_length=16)] | None = None
    """The widths of the hidden layers."""


class CnnStudent(SpecPart):
    """A small convolutional network for images."""

    name: Literal["cnn"] = "cnn"
    channels: Annotated[list[Width], Field(min_length=1, max_length=8)] | None = None
    """The width of each stage. Each stage halves the image."""


class TextCnnStudent(SpecPart):
    """Token embeddings and convolutions over them."""

    name: Literal["text_cnn"] = "text_cnn"
    width: Width | None = None
    """The size of a token's embedding."""


class StaticStudent(SpecPart):
    """The mean of token embeddings."""

    name: Literal["static"] = "static"
    width: Width | None = None
    """The size of a token's embedding. The output keeps the teacher's size."""


class ShallowStudent(SpecPart):
    """A transformer teacher with only its first layers."""

    name: Literal["shallow"] = "shallow"
    layers: Annotated[StrictInt, Field(ge=1, le=256)] | None = None


class PretrainedStudent(Stored):
    """A model that is already trained. Without `file` or `hub`, the engine picks a small one."""

    name: Literal["pretrained"] = "pretrained"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file and self.hub:
            raise ValueError("give only one of `file` and `hub`")
        return self


class KdMethod(SpecPart):
    """α·T²·KL(teacher‖student at T) + (1−α)·cross-entropy on the labelled rows."""

    name: Literal["kd"] = "kd"
    temperature: Annotated[float, Field(ge=0.05, le=100)] | None = None
    alpha: Annotated[float, Field(ge=0, le=1)] | None = None
    """The weight of the teacher's term. With no labels it is 1."""


class LogitsMethod(SpecPart):
    """Least squares on the teacher's outputs."""

    name: Literal["logits"] = "logits"


class CosineMethod(SpecPart):
    """One minus the cosine between the student's embedding and the teacher's, plus a small term
    that matches their lengths."""

    name: Literal["cosine"] = "cosine"


def _name_from_options(*parts: type[SpecPart]) -> Callable[[Any], Any]:
    """Let `{"hidden": [16]}` stand for `{"name": "mlp", "hidden": [16]}`."""

    def fill(value: Any) -> Any:
        if not isinstance(value, dict) or "name" in value:
            return value
        if not value:
            return None
        part = max(parts, key=lambda part: len(value.keys() & part.model_fields.keys()))
        if value.keys() == {"width"}:
            raise ValueError("`text_cnn` and `static` both have a `width`, so give `name` too")
        return {"name": part.model_fields["name"].default, **value}

    return fill


StudentSpec = (
    MlpStudent | CnnStudent | TextCnnStudent | StaticStudent | ShallowStudent | PretrainedStudent
)
MethodSpec = KdMethod | LogitsMethod | CosineMethod


class Training(SpecPart):
    effort: Effort = "standard"
    seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] = 0
    epochs: Annotated[StrictInt, Field(ge=1, le=1_000_000)] | None = None
    """Passes over the training rows, real and synthetic."""
    batch_size: Annotated[StrictInt, Field(ge=1, le=65_536)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=10)] | None = None
    """The peak rate, reached after a short warm-up."""
    synthetic_rows: Annotated[StrictInt, Field(ge=0, le=100_000_000)] | None = None
    precision: Literal["fp32", "bf16"] | None = None
    """By default bf16 where the hardware has it, and for labelling only if a sample agrees."""
    max_seconds: Annotated[float, Field(gt=0)] | None = None
    """Stop training after this long and keep the best student so far."""


class Goal(SpecPart):
    """With `min_fidelity`, the smallest student that reaches it. Otherwise the most faithful."""

    min_fidelity: Annotated[float, Field(gt=0, le=1)] | None = None
    """Agreement, R² or cosine, by task."""
    max_parameters: Annotated[StrictInt, Field(ge=1, lt=2**53)] | None = None
    max_bytes: Annotated[StrictInt, Field(ge=1, lt=2**53)] | None = None
    """Of `student.onnx`."""
    max_latency_ms: Annotated[float, Field(gt=0)] | None = None
    """For one row, on one thread of the worker's processor."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError(f"give at least one of {', '.join(type(self).model_fields)}")
        return self


# Not what decides the soft labels, which all trials share.
SweptPath = Annotated[
    str,
    StringConstraints(
        pattern=r"^(student\.(name|hidden|channels|width|layers)|method\.[a-z_]{1,30}"
        r"|training\.(seed|epochs|batch_size|learning_rate))$"
    ),
]
SweptValue = StrictInt | float | Name | list[StrictInt]
MOST_TRIALS = 64


class Spec(SpecPart):
    """A distillation job. Only `teacher` and `transfer_set` are required."""

    teacher: TeacherSpec
    transfer_set: DataSpec
    """The rows that the teacher labels and the student learns from."""
    eval_set: DataSpec | None = None
    """The rows that the report is measured on. By default, a held-out part of the transfer set."""
    task: TaskName | None = None
    student: Annotated[
        Annotated[StudentSpec, Field(discriminator="name")] | None,
        BeforeValidator(_name_from_options(*get_args(StudentSpec))),
    ] = None
    method: Annotated[
        Annotated[MethodSpec, Field(discriminator="name")] | None,
        BeforeValidator(_name_from_options(*get_args(MethodSpec))),
    ] = None
    training: Training = Training()
    goal: Goal | None = None
    sweep: dict[SweptPath, Annotated[list[SweptValue], Field(min_length=1)]] | None = None
    """Paths in this spec, with the values to try in every combination."""
    device: Device = "auto"
    metadata: Annotated[dict[Name, Text], Field(max_length=50)] = {}
    """Your own tags. `GET /v1/jobs` filters on them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.method, KdMethod):
            if self.task not in (None, "classification"):
                raise ValueError(f"method `kd` needs classes, and `task` is {self.task}")
            labelled = self.transfer_set.label or self.transfer_set.label_folders
            if self.method.alpha == 0 and not labelled:
                raise ValueError(
                    "`method.alpha` 0 trains on labels alone; set `transfer_set.label`"
                )
        if self.sweep:
            self.variants()
        return self

    def variants(self) -> list[Spec]:
        """One spec for each combination in `sweep`, or else this one."""
        if not self.sweep:
            return [self]
        if prod(map(len, self.sweep.values())) > MOST_TRIALS:
            raise ValueError(f"`sweep` makes more than {MOST_TRIALS} combinations")
        found = []
        for values in product(*self.sweep.values()):
            fields = self.model_dump(exclude_none=True, exclude={"sweep"})
            for path, value in zip(self.sweep, values, strict=True):
                part, name = path.split(".")
                fields.setdefault(part, {})[name] = value
            try:
                found.append(Spec.model_validate(fields))
            except ValidationError as error:
                tried, reason = dict(zip(self.sweep, values, strict=True)), error.errors()[0]["msg"]
                raise ValueError(f"`sweep` cannot use {tried}: {reason}") from None
        return found

    def uploads(self) -> dict[str, str]:
        """The ids of the files that the job reads, by the field that names each."""
        named = {
            "teacher": self.teacher.file,
            "transfer_set": self.transfer_set.file,
            "eval_set": self.eval_set.file if self.eval_set else None,
            "student": self.student.file if isinstance(self.student, PretrainedStudent) else None,
        }
        return {role: file_id for role, file_id in named.items() if file_id}
