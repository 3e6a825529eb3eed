"""The losses that a student can be trained with."""

from collections.abc import Callable
from typing import Any

from potstill.spec import MethodSpec
from potstill_engine.methods.base import Batch, Method, Setting
from potstill_engine.methods.cosine import Cosine
from potstill_engine.methods.kd import Kd
from potstill_engine.methods.logits import Logits

__all__ = ["Batch", "Method", "Setting", "build"]

_METHODS: dict[str, Callable[[Any, Setting], Method]] = {
    "cosine": Cosine,
    "kd": Kd,
    "logits": Logits,
}


def build(spec: MethodSpec, setting: Setting) -> Method:
    """Raises `InputError` if the method does not fit, so call it before any long work."""
    return _METHODS[spec.name](spec, setting)
