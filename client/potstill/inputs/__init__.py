"""What a model takes, and how a user's file becomes that. Training and prediction share it."""

from typing import Annotated

from pydantic import Field

from potstill.inputs.array import ArrayInput
from potstill.inputs.image import ImageInput
from potstill.inputs.table import TableInput
from potstill.inputs.text import TextInput

Input = Annotated[ArrayInput | TableInput | ImageInput | TextInput, Field(discriminator="kind")]

__all__ = ["ArrayInput", "ImageInput", "Input", "TableInput", "TextInput"]
