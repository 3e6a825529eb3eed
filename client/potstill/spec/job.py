"""A whole job."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    StrictInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from potstill.spec.methods import KdMethod, MethodSpec, Softened
from potstill.spec.parts import (
    Device,
    Effort,
    Name,
    SpecPart,
    TaskName,
    Text,
    Uri,
)
from potstill.spec.students import PretrainedStudent, StudentSpec
from potstill.spec.teachers import TeacherModel, TeacherSpec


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
    file: Name | None = None
    """An uploaded array, table, text file or archive of images."""
    uri: Uri | None = None
    """The same on S3, or a folder there if it ends in a slash."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.file or self.uri):
            raise _missing("file")
        if self.file and self.uri:
            raise ValueError("give only one of `file` and `uri`")
        return self


class Webhook(SpecPart):
    """Told when the job ends, with a Standard Webhooks signature."""

    url: Annotated[str, StringConstraints(max_length=2000, pattern=r"^https?://[!-~]+$")]


def _missing(field: str) -> ValidationError:
    return ValidationError.from_exception_data(
        "Spec", [{"type": "missing", "loc": (field,), "input": None}]
    )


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
    max_tokens: Annotated[StrictInt, Field(ge=8, le=131_072)] | None = None
    """For a language model, the longest row: 256 for plain text, and 1,024 with a prompt."""
    max_new_tokens: Annotated[StrictInt, Field(ge=1, le=32_768)] | None = None
    """For a language model, the longest answer that is generated for a prompt."""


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

    teacher: TeacherSpec | None = None
    """Left out only for the method `mutual`."""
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
        BeforeValidator(_name_from_options(KdMethod)),
    ] = None
    training: Training = Training()
    goal: Goal | None = None
    sweep: dict[SweptPath, Annotated[list[SweptValue], Field(min_length=1)]] | None = None
    """Paths in this spec, with the values to try in every combination."""
    device: Device = "auto"
    priority: Annotated[StrictInt, Field(ge=-1000, le=1000)] | None = None
    """Among the project's queued jobs, a higher one starts sooner. By default 0."""
    webhook: Webhook | None = None
    metadata: Annotated[dict[Name, Text], Field(max_length=50)] = {}  # noqa: RUF012
    """Your own tags. `GET /v1/jobs` filters on them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.teacher or (self.method and self.method.name == "mutual")):
            raise _missing("teacher")
        if self.sweep:
            self.variants()
        else:
            self._check_method()
        return self

    def _check_method(self) -> None:
        method, name = self.method, self.method and self.method.name
        if name == "mutual" and self.teacher:
            raise ValueError("method `mutual` trains peers with no teacher. Leave `teacher` out")
        if name == "mutual" and self.goal and self.goal.min_fidelity:
            raise ValueError("`goal.min_fidelity` needs a teacher, and method `mutual` has none")
        if name in ("kd", "mutual") and self.task in ("regression", "embedding"):
            raise ValueError(f"method `{name}` needs classes, and `task` is {self.task}")
        if self.transfer_set.label or self.transfer_set.label_folders:
            return
        if name == "mutual":
            raise ValueError("method `mutual` needs labels; set `transfer_set.label`")
        if isinstance(method, Softened) and method.alpha == 0:
            raise ValueError("`method.alpha` 0 trains on labels alone; set `transfer_set.label`")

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

    def teachers(self) -> dict[str, TeacherModel]:
        """Each model that teaches, by the field that names it."""
        if self.teacher and self.teacher.ensemble:
            return {f"teacher.ensemble.{n}": each for n, each in enumerate(self.teacher.ensemble)}
        return {"teacher": self.teacher} if self.teacher else {}

    def uploads(self) -> dict[str, str]:
        """The ids of the files that the job reads, by the field that names each."""
        named = {
            **{role: teacher.file for role, teacher in self.teachers().items()},
            "transfer_set": self.transfer_set.file,
            "eval_set": self.eval_set.file if self.eval_set else None,
            "student": self.student.file if isinstance(self.student, PretrainedStudent) else None,
        }
        return {role: file_id for role, file_id in named.items() if file_id}

    def uris(self) -> dict[str, str]:
        """What the job reads from S3, by the field that names each."""
        parts = {**self.teachers(), "transfer_set": self.transfer_set, "eval_set": self.eval_set}
        return {role: part.uri for role, part in parts.items() if part and part.uri}
