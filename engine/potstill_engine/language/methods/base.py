from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from potstill.spec import MethodSpec
from potstill_engine.language.model import LanguageModel


@dataclass(frozen=True)
class Targets:
    """What is known of some positions."""

    actual: Tensor
    """The token that the text has there."""
    logits: Tensor | None = None
    """A live teacher's."""
    top: tuple[Tensor, Tensor] | None = None
    """A cached teacher's best tokens, and their log-probabilities followed by the rest's."""

    @property
    def wanted(self) -> Tensor:
        """The teacher's own choice."""
        if self.top:
            return self.top[0][:, 0]
        return self.actual if self.logits is None else self.logits.argmax(dim=1)


class TokenMethod(ABC):
    spec: MethodSpec
    """With every value filled in."""
    objective: Literal["kl", "cross_entropy", "reverse_kl"]
    rounds = 1
    cached_temperatures: Sequence[float] = ()
    """That of the soft labels, if it trains on any."""
    live = False
    """Whether the teacher runs in every step."""
    answers: Literal["given", "decoded", "sampled"] = "given"
    """Whose answers it trains on: the user's where there are any, the teacher's, the student's."""

    @property
    def needs_same_tokens(self) -> bool:
        return self.live or bool(self.cached_temperatures)

    def rows(self, stored: Tensor, student: LanguageModel, new_tokens: int, seed: int) -> Tensor:
        """What to train on, for a batch of stored rows."""
        return stored

    @abstractmethod
    def losses(self, logits: Tensor, targets: Targets) -> Tensor:
        """One for each position."""

    def hidden_loss(self, student: Tensor, teacher: Tensor) -> Tensor | float:
        """For the last hidden states of every real token, with a live teacher."""
        return 0
