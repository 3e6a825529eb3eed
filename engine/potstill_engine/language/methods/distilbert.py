"""Sanh et al. 2019, "DistilBERT, a distilled version of BERT", section 2.

Soft targets are taken at the masked tokens alone, which is a seventh of the work of all tokens.
"""

import torch
from torch import Tensor
from torch.nn import functional

from potstill.spec import DistilBertMethod
from potstill_engine.language import tokens
from potstill_engine.language.methods.base import Targets, TokenMethod
from potstill_engine.language.methods.reverse_kl import divergences
from potstill_engine.language.model import LanguageModel
from potstill_engine.methods.distilbert import alignment_loss

# The authors weight soft targets, masked language modelling and alignment as 5, 2 and 1.
_ALPHA, _WEIGHT, _TEMPERATURE = 5 / 7, 1 / 7, 2
_CHOSEN, _MASKED, _REPLACED = 0.15, 0.8, 0.1


class DistilBert(TokenMethod):
    objective = "kl"
    live = True

    def __init__(self, spec: DistilBertMethod) -> None:
        self._temperature, self._weight = spec.temperature or _TEMPERATURE, spec.weight or _WEIGHT
        self._alpha = _ALPHA if spec.alpha is None else spec.alpha
        self.spec = DistilBertMethod(
            temperature=self._temperature, alpha=self._alpha, weight=self._weight
        )

    def rows(self, stored: Tensor, student: LanguageModel, new_tokens: int, seed: int) -> Tensor:
        """As in BERT, afresh each time. Every row gets at least one token to predict."""
        tokeniser, random = student.tokeniser, torch.Generator().manual_seed(seed)
        draws, fates, others = torch.rand(3, *stored.shape[:2], generator=random).to(stored.device)
        draws = draws.where(tokens.scored(stored), 2)
        chosen = draws <= draws.amin(dim=1, keepdim=True).clamp(_CHOSEN, 1)
        ids, targets = stored.unbind(dim=2)
        ids = ids.where(~chosen | (fates > _MASKED + _REPLACED), (others * tokeniser.size).long())
        ids = ids.where(~chosen | (fates > _MASKED), tokeniser.library.mask_token_id)
        return torch.stack([ids, targets.where(chosen, tokens.NONE)], dim=2)

    def losses(self, logits: Tensor, targets: Targets) -> Tensor:
        assert targets.logits is not None
        temperature = self._temperature
        soft = temperature**2 * divergences(targets.logits / temperature, logits / temperature)
        hard = functional.cross_entropy(logits, targets.actual, reduction="none")
        return self._alpha * soft + (1 - self._alpha) * hard

    def hidden_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return self._weight * alignment_loss(student, teacher)
