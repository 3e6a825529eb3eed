"""Token embeddings that learn through the teacher's own.

While it trains, each embedding also has a learned projection of the teacher's vector added. So what
is learned about one word carries over to words like it, even those that no row uses. The
projection is folded into the table at export.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from potstill_engine.students.tokens import principal_axes

# With the teacher's vectors to lean on, a token's own entry learns this much more slowly.
_OWN_PACE = 0.1
_PROJECTION_PACE = 0.1


class TokenTable(nn.Module):
    vectors: Tensor
    centre: Tensor
    axes: Tensor

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.randn(tokens, width) / 4)
        self.projection: nn.Parameter | None = None

    def forward(self, ids: Tensor) -> Tensor:
        own = functional.embedding(ids, self.own)
        if self.projection is None:
            return own
        return self._with(self.projection, own, functional.embedding(ids, self.vectors))

    def folded(self) -> Tensor:
        if self.projection is None:
            return self.own.detach()
        return self._with(self.projection, self.own, self.vectors).detach()

    @torch.no_grad()
    def start(self, answers: Tensor, vectors: Tensor) -> None:
        """From the main axes of the teacher's `answers` to each token alone, and of `vectors`."""
        width = self.own.shape[1]
        centre = vectors.mean(dim=0)
        centred, answers = (vectors - centre).cpu(), answers - answers.mean(dim=0)
        axes = principal_axes(centred, vectors.shape[1])
        told = max(1, min(width // 2, answers.shape[1] - 1))
        parts = (
            _unit(answers @ principal_axes(answers, told)),
            _unit(centred @ functional.pad(axes, (0, width))[:, : width - told]) / 4,
        )
        self.own.copy_(torch.cat(parts, dim=1) / _OWN_PACE)
        self.projection = nn.Parameter(torch.zeros(len(axes), width))
        paced = axes * _PROJECTION_PACE / centred.std().clamp(min=1e-9)
        for name, fixed in {"vectors": vectors, "centre": centre, "axes": paced}.items():
            self.register_buffer(name, fixed, persistent=False)

    def _with(self, projection: Tensor, own: Tensor, vectors: Tensor) -> Tensor:
        matrix = self.axes @ projection
        return _OWN_PACE * own + vectors @ matrix - self.centre @ matrix


def _unit(values: Tensor) -> Tensor:
    return values / values.square().mean().sqrt().clamp(min=1e-9)
