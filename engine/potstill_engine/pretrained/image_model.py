"""An image classifier, whichever library defines it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from potstill.inputs import ImageInput


@dataclass(frozen=True)
class ImageModel:
    model: nn.Module
    """Takes NCHW images and gives logits."""
    input: ImageInput
    class_names: list[str] | None
    architecture: dict[str, Any]
    fresh: Callable[[], nn.Module]
    """Makes the same architecture, as its library initialises it."""
    multi_label: bool = False
