"""The model to copy."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictInt,
    StringConstraints,
    Tag,
    model_validator,
)

from potstill.spec.parts import Activation, Name, Side, SpecPart, Stored, Uri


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


class TeacherModel(Stored):
    """One model, and how to read it."""

    uri: Uri | None = None
    """An object on S3, or a folder if it ends in a slash."""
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
    def _check_labels(self) -> Self:
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise ValueError("`labels` names a class twice")
        return self


class Member(TeacherModel):
    """A teacher in an ensemble: give one of `file`, `uri`, `hub` and `job`."""

    weight: Annotated[float, Field(gt=0, le=1e9)] = 1
    """Its say in the mean, relative to the others'."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.file, self.uri, self.hub, self.job].count(None) != 3:
            raise ValueError("give exactly one of `file`, `uri`, `hub` and `job`")
        if self.classes:
            raise ValueError("`classes` belongs beside `ensemble`, not in a member")
        return self


class TeacherSpec(TeacherModel):
    """The model to copy: give one of `file`, `uri`, `hub`, `job` and `ensemble`."""

    ensemble: Annotated[list[Member], Field(min_length=2, max_length=32)] | None = None
    """Teachers whose probabilities or values are averaged. Classes are matched by name."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.file, self.uri, self.hub, self.job, self.ensemble].count(None) != 4:
            raise ValueError("give exactly one of `file`, `uri`, `hub`, `job` and `ensemble`")
        for option in ("architecture", "preprocess", "columns", "output"):
            if self.ensemble and getattr(self, option):
                raise ValueError(f"`{option}` belongs in each member of `ensemble`")
        return self
