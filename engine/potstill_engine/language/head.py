"""A language model's last layer, which is frozen, and a large part of a small model's work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Head = Callable[[Tensor], Tensor]
"""From hidden states to float32 logits, one for each token that the tokenizer has."""

_EXACT_TOKENS = 6144


def make_head(weight: Tensor, bias: Tensor | None, *, bf16: bool) -> Head:
    if not bf16:
        # With faster matrix products than these, choosing the tokens would cost what it saves.
        filters = weight.is_cpu and len(weight) > 3 * _EXACT_TOKENS
        linear = _Filtered.apply if filters else functional.linear
        return lambda hidden: linear(hidden.float(), weight, bias)
    # GPT-2's logits lie near −100, where bf16 counts in halves. Softmax ignores their mean.
    centred, shift = (
        (weight - weight.mean(dim=0)).bfloat16(),
        None if bias is None else bias.bfloat16(),
    )
    return lambda hidden: functional.linear(hidden.bfloat16(), centred, shift).float()


class _Filtered(torch.autograd.Function):
    """A linear layer whose backward pass takes the tokens that have next to no gradient as one.

    After Wijmans et al. 2024, "Cut Your Losses in Large-Vocabulary Language Models", who drop them.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return functional.linear(hidden, weight, bias)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        sizes = sum(part.abs().sum(dim=0) for part in slopes.split(16))  # Within the cache.
        assert isinstance(sizes, Tensor)
        ids = sizes.topk(_EXACT_TOKENS, sorted=False).indices.sort().values
        kept = slopes.gather(1, ids.expand(len(slopes), -1))
        shares = functional.normalize(sizes.index_fill_(0, ids, 0), p=1, dim=0)
        rest = slopes.sum(dim=1) - kept.sum(dim=1)
        return (kept @ ctx.weight[ids]).addr_(rest, shares @ ctx.weight), None, None
