"""What the parts of a spec are made of."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, model_validator

# Postgres cannot store NUL in text.
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00]*$")]
Width = Annotated[StrictInt, Field(ge=1, le=16_384)]

_WORD = r"[A-Za-z0-9_]+([.-]+[A-Za-z0-9_]+)*"
HubName = Annotated[str, StringConstraints(max_length=200, pattern=f"^{_WORD}(/{_WORD})?$")]
Revision = Annotated[str, StringConstraints(max_length=200, pattern=f"^{_WORD}(/{_WORD})*$")]
# No empty, `.` or `..` step, which a server or proxy might resolve to somewhere else.
_STEP = r"\.*[^/.\\\x00-\x1f][^/\\\x00-\x1f]*"
Uri = Annotated[
    str,
    StringConstraints(
        max_length=1000, pattern=rf"^s3://[a-z0-9][a-z0-9._-]{{1,62}}/({_STEP}/)*({_STEP})?$"
    ),
]
Side = Annotated[StrictInt, Field(ge=1, le=4096)]

TaskName = Literal["classification", "regression", "embedding", "masked_lm", "causal_lm"]
LANGUAGE_TASKS = ("masked_lm", "causal_lm")
Effort = Literal["quick", "standard", "thorough"]
Device = Literal["auto", "cpu", "gpu"]
Activation = Literal["relu", "gelu", "silu", "tanh", "sigmoid", "leaky_relu", "elu"]


class SpecPart(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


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
