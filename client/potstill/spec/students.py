"""The models that can be trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from potstill.spec.parts import SpecPart, Stored, Width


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
    """A transformer teacher with fewer layers."""

    name: Literal["shallow"] = "shallow"
    layers: Annotated[StrictInt, Field(ge=1, le=256)] | None = None


class SameStudent(SpecPart):
    """The teacher's own architecture, freshly initialised."""

    name: Literal["same"] = "same"


class PretrainedStudent(Stored):
    """A model that is already trained. Without `file` or `hub`, the engine picks a small one."""

    name: Literal["pretrained"] = "pretrained"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file and self.hub:
            raise ValueError("give only one of `file` and `hub`")
        return self


StudentSpec = (
    MlpStudent
    | CnnStudent
    | TextCnnStudent
    | StaticStudent
    | ShallowStudent
    | SameStudent
    | PretrainedStudent
)
