"""The ways in which a student can learn."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from potstill.spec.parts import Name, SpecPart


class Softened(SpecPart):
    """The options of `kd`, which other methods build on."""

    name: str
    temperature: Annotated[float, Field(ge=0.05, le=100)] | None = None
    alpha: Annotated[float, Field(ge=0, le=1)] | None = None
    """The weight of the teacher's term. With no labels it is 1."""


class KdMethod(Softened):
    """α·T²·KL(teacher‖student at T) + (1−α)·cross-entropy on the labelled rows."""

    name: Literal["kd"] = "kd"


class LogitsMethod(SpecPart):
    """Least squares on the teacher's outputs."""

    name: Literal["logits"] = "logits"


class CosineMethod(SpecPart):
    """One minus the cosine between the student's embedding and the teacher's, plus a small term
    that matches their lengths."""

    name: Literal["cosine"] = "cosine"


class LayerPair(SpecPart):
    """Two layers to match, by their module names. A wrong name lists the right ones."""

    teacher: Name
    student: Name


class Weighted(Softened):
    weight: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """Of the term that matches layers, which is added to the task's usual loss."""


class Layered(Weighted):
    layers: Annotated[list[LayerPair], Field(min_length=1, max_length=32)] | None = None
    """By default the method pairs them itself."""


class FitNetsMethod(Layered):
    """Matches hidden activations through a learned projection."""

    name: Literal["fitnets"] = "fitnets"


class AttentionMethod(Layered):
    """Matches where in the image two convolutional networks are active."""

    name: Literal["attention"] = "attention"


class RelationalMethod(Layered):
    """Matches the distances and angles between the rows of a batch."""

    name: Literal["relational"] = "relational"


class DistilBertMethod(Weighted):
    """Soft targets and cosine alignment, and for a masked-LM teacher masked language modelling."""

    name: Literal["distilbert"] = "distilbert"


class BornAgainMethod(Softened):
    """The teacher's own architecture, with each generation teaching the next."""

    name: Literal["born_again"] = "born_again"
    generations: Annotated[StrictInt, Field(ge=1, le=16)] = 2


class MutualMethod(SpecPart):
    """Peers learn from the labels and from each other. There is no teacher."""

    name: Literal["mutual"] = "mutual"
    peers: Annotated[StrictInt, Field(ge=2, le=16)] = 2


class SequenceMethod(SpecPart):
    """A language model learns the teacher's own answers to the prompts."""

    name: Literal["sequence"] = "sequence"


class ReverseKlMethod(SpecPart):
    """KL(student‖teacher) for each token of the student's own answers to the prompts."""

    name: Literal["reverse_kl"] = "reverse_kl"


class LabelsOnlyMethod(SpecPart):
    """The control: it learns from the labels, and nothing from the teacher."""

    name: Literal["labels_only"] = "labels_only"


MethodSpec = (
    KdMethod
    | LogitsMethod
    | CosineMethod
    | FitNetsMethod
    | AttentionMethod
    | RelationalMethod
    | DistilBertMethod
    | BornAgainMethod
    | MutualMethod
    | SequenceMethod
    | ReverseKlMethod
    | LabelsOnlyMethod
)
