"""What a model takes, and how a user's file becomes that. Training and prediction share it."""

from potstill.inputs.array import ArrayInput

Input = ArrayInput

__all__ = ["ArrayInput", "Input"]
