"""Measures language models token by token, over the whole vocabulary and in float32."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import exp

import numpy as np
import torch
from torch import Tensor

from potstill.readers.data_file import Array
from potstill_engine.language import tokens
from potstill_engine.language.model import LanguageModel

_MOST_NATS = 700  # Whose exponential a float still holds.


@dataclass
class Scores:
    """Of one model. Without a teacher to compare with, it agrees where it predicts the text."""

    sums: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("cross_entropy", "kl", "reverse_kl"), 0)
    )
    agreeing: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    """Both have a number for each row."""

    def mean(self, name: str) -> float:
        return max(0, self.sums[name]) / max(1, sum(self.counts))

    @property
    def perplexity(self) -> float:
        return exp(min(self.mean("cross_entropy"), _MOST_NATS))

    @property
    def agreement(self) -> tuple[float, int]:
        return share_of(np.array(self.agreeing), np.array(self.counts))


def share_of(hits: Array, counts: Array) -> tuple[float, int]:
    """The share of tokens, and how many independent ones they are worth: a row's are alike."""
    total = max(1, int(counts.sum()))
    share = float(hits.sum() / total)
    variance = float(np.square(hits - share * counts).sum()) / total**2
    worth = share * (1 - share) / variance if variance else total
    return share, int(np.clip(worth, 1, total))


@torch.no_grad()
def score(
    models: Sequence[LanguageModel],
    batches: Iterable[Tensor],
    pieces: float,
    alive: Callable[[], None],
) -> list[Scores]:
    """All must have one vocabulary. With several, the first is the teacher."""
    scores, heads = [Scores() for _ in models], [model.head() for model in models]
    for batch in batches:
        scored = tokens.scored(batch)
        actual, hidden = batch[..., 1][scored], [model(batch)[0][scored] for model in models]
        hits = scored.new_zeros(len(models), len(actual))
        for at in models[0].chunks(len(actual), pieces):
            for number, own in enumerate(scores):
                log_q = heads[number](hidden[number][at]).log_softmax(dim=1)
                own.sums["cross_entropy"] -= float(log_q.gather(1, actual[at, None]).sum())
                if not number:
                    log_p = log_q
                    wanted = log_p.argmax(dim=1) if models[1:] else actual[at]
                else:
                    gap = log_p - log_q
                    own.sums["kl"] += float(log_p.exp().mul_(gap).sum())
                    own.sums["reverse_kl"] -= float(log_q.exp().mul_(gap).sum())
                hits[number, at] = log_q.argmax(dim=1) == wanted
        for own, agreeing in zip(scores, hits, strict=True):
            own.agreeing += scored.masked_scatter(scored, agreeing).sum(dim=1).tolist()
            own.counts += scored.sum(dim=1).tolist()
        alive()
    return scores
