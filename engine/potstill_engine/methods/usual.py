"""Methods that add to the task's usual loss: `kd`, `logits` or `cosine`."""

from typing import Any

from torch import Tensor

from potstill.errors import InputError
from potstill.spec import CosineMethod, KdMethod, LogitsMethod, Softened
from potstill_engine.learner import Batch
from potstill_engine.methods.base import Method, Setting
from potstill_engine.methods.cosine import Cosine
from potstill_engine.methods.kd import Kd
from potstill_engine.methods.logits import Logits


class OnUsualLoss(Method):
    def __init__(self, spec: Any, setting: Setting) -> None:
        self._usual = _usual(spec, setting)
        self.uses_labels = self._usual.uses_labels
        self.spec = spec.model_copy(update=self._usual.spec.model_dump(exclude={"name"}))

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return self._usual.loss(outputs, batch)


def _usual(spec: Softened, setting: Setting) -> Method:
    if setting.task.class_names:
        return Kd(KdMethod(temperature=spec.temperature, alpha=spec.alpha), setting)
    for option in ("temperature", "alpha"):
        if getattr(spec, option) is not None:
            message = f"`{option}` needs classes, and this is {setting.task.name}. Leave it out."
            raise InputError("inapplicable", message, f"method.{option}")
    if setting.task.name == "embedding":
        return Cosine(CosineMethod(), setting)
    return Logits(LogitsMethod(), setting)
