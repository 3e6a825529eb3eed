"""What a model takes, and how a user's file becomes that. Training and prediction share it."""

from typing import Annotated

from pydantic import Field

from potstill.inputs.array import ArrayInput
from potstill.inputs.table import TableInput

Input = Annotated[ArrayInput | TableInput, Field(discriminator="kind")]

__all__ = ["ArrayInput", "Input", "TableInput"]
