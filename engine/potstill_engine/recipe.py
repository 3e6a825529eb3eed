"""How one student is trained."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

from potstill.spec import Training
from potstill_engine.precision import wants_bf16

_WARM_UP = 0.05


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    precondition: bool = False
    """Whether to rotate gradients as SOAP does, which pays when the matrices are small."""
    parallel: bool = True
    """Whether a step is large enough to gain from several threads."""
    bf16: bool = False
    """Whether its matrix products are large enough to gain from bf16."""
    weight_decay: float = 0
    clip: float | None = None
    """The longest that a step's gradient may be."""
    starts_fitted: bool = False
    """Whether the initial weights are already a student worth keeping."""

    def overridden(self, training: Training, rows: int, device: str) -> Self:
        """With the user's own values, for an epoch of `rows` rows on this hardware."""
        batch_size = min(training.batch_size or self.batch_size, rows)
        steps = training.epochs * ceil(rows / batch_size) if training.epochs else self.steps
        rate = training.learning_rate or self.learning_rate
        bf16 = self.bf16 and wants_bf16(training, device)
        return replace(self, steps=steps, batch_size=batch_size, learning_rate=rate, bf16=bf16)

    def rate_at(self, step: int) -> float:
        """A linear warm-up, then a linear decay to zero."""
        rising = (step + 1) / max(1, _WARM_UP * self.steps)
        falling = (self.steps - step) / ((1 - _WARM_UP) * self.steps)
        return self.learning_rate * min(1, rising, falling)
