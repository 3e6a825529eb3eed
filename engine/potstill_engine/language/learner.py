"""Trains a language model without ever holding the logits of a whole batch."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch import Tensor

from potstill_engine.language import tokens
from potstill_engine.language.labelling import Labeller
from potstill_engine.language.methods.base import Targets, TokenMethod
from potstill_engine.language.students import LanguageStudent
from potstill_engine.learner import Batch, Learner


def chunked_mean(
    hidden: Tensor, chunks: Iterable[slice], losses_of: Callable[[Tensor, slice], Tensor]
) -> Tensor:
    """The mean over positions. Each chunk's gradient is taken at once, so its logits can go."""
    total, slopes = hidden.new_zeros(()), torch.zeros_like(hidden)
    for at in chunks:
        part = hidden[at].detach().requires_grad_(hidden.requires_grad)
        loss = losses_of(part, at).sum()
        if hidden.requires_grad:
            (slopes[at],) = torch.autograd.grad(loss, part)
        total += loss.detach()
    # The second term is 0, and carries the gradient.
    return (total + ((hidden - hidden.detach()) * slopes).sum()) / max(1, len(hidden))


class TokenLearner(Learner[LanguageStudent]):
    def __init__(
        self,
        student: LanguageStudent,
        method: TokenMethod,
        teacher: Labeller,
        new_tokens: int,
        pieces: float,
        *,
        bf16: bool,
    ) -> None:
        super().__init__(student)
        self._method, self._teacher = method, teacher
        self._new_tokens, self._pieces = new_tokens, pieces
        self.tallies["tokens"] = torch.tensor(0, device=student.model.transformer.device)
        self._head = student.model.head(bf16=bf16)

    @torch.no_grad()
    def prepare(self, batch: Batch) -> Batch:
        rows = self._method.rows(batch.inputs, self.student.model, self._new_tokens, batch.seed)
        return replace(
            batch, inputs=rows, live=self._teacher.model(rows) if self._method.live else ()
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        states: tuple[Tensor, Tensor] = self.student.model(inputs)
        return states

    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor:
        self.tallies["tokens"] += (batch.inputs[..., 0] != tokens.NONE).sum()
        return self._loss(batch, *outputs, hits=None)

    def check(self, batch: Batch, *outputs: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """A row's answer is how many of its tokens agree with the teacher, and how many it has."""
        hits: list[Tensor] = []
        loss, scored = self._loss(batch, *outputs, hits=hits), tokens.scored(batch.inputs)
        agreeing = scored.masked_scatter(scored, torch.cat([scored.new_empty(0), *hits]))
        return {"loss": loss}, torch.stack([agreeing.sum(dim=1), scored.sum(dim=1)], dim=1)

    def _loss(self, batch: Batch, *outputs: Tensor, hits: list[Tensor] | None) -> Tensor:
        method, scored = self._method, tokens.scored(batch.inputs)
        hidden, actual = outputs[0][scored], batch.inputs[..., 1][scored]
        theirs = batch.live[0][scored] if batch.live else None

        def losses_of(part: Tensor, at: slice) -> Tensor:
            top = [
                self._teacher.top_k.unpack(batch.soft_labels[at], t)
                for t in method.cached_temperatures
            ]
            live = None if theirs is None else self._teacher.head(theirs[at])
            logits, targets = self._head(part), Targets(actual[at], live, *top)
            if hits is not None:
                hits.append(logits.argmax(dim=1) == targets.wanted)
            return method.losses(logits, targets)

        loss = chunked_mean(hidden, self.student.model.chunks(len(hidden), self._pieces), losses_of)
        if not batch.live:
            return loss
        real = batch.inputs[..., 0] != tokens.NONE
        return loss + method.hidden_loss(outputs[1][real], batch.live[1][real].float())
