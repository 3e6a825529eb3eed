"""Gu et al. 2024, "MiniLLM: Knowledge Distillation of Large Language Models", section 2.

This is the paper's single-step term, exact over the vocabulary, on fresh samples of the student.
Its long-term reward, teacher-mixed sampling, clipping and pre-training loss are left out.
"""

from torch import Tensor

from potstill.spec import ReverseKlMethod
from potstill_engine.language import tokens
from potstill_engine.language.methods.base import Targets, TokenMethod
from potstill_engine.language.model import LanguageModel


def divergences(first: Tensor, second: Tensor) -> Tensor:
    """KL(first‖second) at each position, from logits."""
    log_p, log_q = first.log_softmax(dim=1), second.log_softmax(dim=1)
    return (log_p.exp() * (log_p - log_q)).sum(dim=1)


class ReverseKl(TokenMethod):
    objective = "reverse_kl"
    live = True
    answers = "sampled"

    def __init__(self, spec: ReverseKlMethod) -> None:
        self.spec = spec

    def rows(self, stored: Tensor, student: LanguageModel, new_tokens: int, seed: int) -> Tensor:
        tokeniser = student.tokeniser
        room = tokeniser.positions - min(new_tokens, tokeniser.positions // 2)
        prompts = [prompt[-room:] for prompt in tokens.prompts(stored)]
        samples = student.generate(prompts, new_tokens, seed=seed)
        rows = list(map(tokeniser.joined, prompts, samples, strict=True))
        return tokens.padded(rows).to(stored.device)

    def losses(self, logits: Tensor, targets: Targets) -> Tensor:
        assert targets.logits is not None
        return divergences(logits, targets.logits)
