"""Hinton, Vinyals and Dean 2015 for each token, from the teacher's cached highest logits."""

import torch
from torch import Tensor
from torch.nn import functional

from potstill.spec import KdMethod
from potstill_engine.language.methods.base import Targets, TokenMethod

# Below this, float32 cannot tell what the kept tokens leave over.
_LEAST_REST = 1e-6


def top_k_loss(logits: Tensor, ids: Tensor, log_p: Tensor, temperature: float) -> Tensor:
    """T²·KL(teacher‖student at T), with all tokens but `ids` as one more outcome."""
    softened = logits if temperature == 1 else logits / temperature
    kept = softened.log_softmax(dim=1).gather(1, ids)
    rest = (1 - kept.exp().sum(dim=1, keepdim=True)).clamp(min=_LEAST_REST).log()
    return temperature**2 * (log_p.exp() * (log_p - torch.cat([kept, rest], dim=1))).sum(dim=1)


class Kd(TokenMethod):
    objective = "kl"

    def __init__(self, spec: KdMethod) -> None:
        self._temperature = spec.temperature or 1
        self._alpha = 1 if spec.alpha is None else spec.alpha
        self.spec = KdMethod(temperature=self._temperature, alpha=self._alpha)
        self.cached_temperatures = [self._temperature]

    def losses(self, logits: Tensor, targets: Targets) -> Tensor:
        assert targets.top is not None
        soft = top_k_loss(logits, *targets.top, self._temperature)
        if self._alpha == 1:
            return soft
        hard = functional.cross_entropy(logits, targets.actual, reduction="none")
        return self._alpha * soft + (1 - self._alpha) * hard
