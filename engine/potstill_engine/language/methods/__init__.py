"""The ways in which a language model can learn."""

from collections.abc import Callable
from typing import Any

from potstill.errors import InputError
from potstill.spec import DistilBertMethod, KdMethod, MethodSpec
from potstill_engine.language.methods.base import TokenMethod
from potstill_engine.language.methods.distilbert import DistilBert
from potstill_engine.language.methods.kd import Kd
from potstill_engine.language.methods.labels_only import LabelsOnly
from potstill_engine.language.methods.reverse_kl import ReverseKl
from potstill_engine.language.methods.sequence import Sequence

__all__ = ["TokenMethod", "build"]

_CAUSAL: dict[str, Callable[[Any], TokenMethod]] = {
    "kd": Kd,
    "labels_only": LabelsOnly,
    "reverse_kl": ReverseKl,
    "sequence": Sequence,
}
_MASKED: dict[str, Callable[[Any], TokenMethod]] = {"distilbert": DistilBert}


def build(spec: MethodSpec | None, *, causal: bool) -> TokenMethod:
    known, spec = (
        _CAUSAL if causal else _MASKED,
        spec or (KdMethod() if causal else DistilBertMethod()),
    )
    if spec.name not in known:
        kind = "causal" if causal else "masked"
        message = f"`{spec.name}` is not for a {kind} language model. Choose {', '.join(known)}."
        raise InputError("wrong_method", message, "method.name")
    return known[spec.name](spec)
