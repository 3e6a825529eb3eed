"""Hinton, Vinyals and Dean 2015, "Distilling the Knowledge in a Neural Network", section 2."""

from torch import Tensor
from torch.nn import functional

from potstill.errors import InputError
from potstill.spec import KdMethod
from potstill_engine.learner import Batch
from potstill_engine.methods.base import Method, Setting

_ALPHA_WITH_LABELS = 0.9
# With fewer classes than a CPU's vector holds, softmax is twice as fast across the rows.
_VECTOR_FLOATS = 16


def soft_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """T²·KL(teacher‖student at T), averaged over rows. T² keeps the gradient's size as T varies."""
    is_narrow = student.shape[1] < _VECTOR_FLOATS
    log_q, log_p = (
        (logits.T / temperature).log_softmax(0)
        if is_narrow
        else (logits / temperature).log_softmax(1)
        for logits in (student, teacher)
    )
    return (log_p.exp() * (log_p - log_q)).sum() * (temperature**2 / len(student))


class Kd(Method):
    def __init__(self, spec: KdMethod, setting: Setting) -> None:
        if setting.task.class_names is None:
            message = f"`kd` needs classes, and this is {setting.task.name}. Leave `method` out."
            raise InputError("wrong_method", message, "method.name")
        if spec.alpha == 0 and not setting.has_labels:
            message = "`method.alpha` 0 trains on labels alone, and no training row has one."
            raise InputError("no_labels", message, "method.alpha")
        alpha = _ALPHA_WITH_LABELS if spec.alpha is None else spec.alpha
        self._alpha = alpha if setting.has_labels else 1.0
        self._temperature = spec.temperature or setting.default_temperature
        self.spec = KdMethod(temperature=self._temperature, alpha=self._alpha)
        self.uses_labels = self._alpha < 1

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        soft = soft_loss(outputs, batch.soft_labels, self._temperature)
        if batch.labels is None:
            return soft
        hard = functional.cross_entropy(outputs[-len(batch.labels) :], batch.labels.long())
        return self._alpha * soft + (1 - self._alpha) * hard
