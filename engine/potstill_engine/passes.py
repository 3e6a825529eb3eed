"""Runs a model forwards and backwards, at the chosen precision and within the memory there is."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


class Passes:
    def __init__(self, model: nn.Module, pieces: int, *, bf16: bool) -> None:
        """`model` gives a tensor or a tuple of them, each with rows first."""
        self._model = model
        self._pieces = pieces
        self._bf16 = bf16

    @torch.no_grad()
    def outputs(self, inputs: Tensor) -> list[Tensor]:
        pieces = map(self._forward, inputs.chunk(self._pieces))
        return [torch.cat(parts) for parts in zip(*pieces, strict=True)]

    def gradients(
        self, inputs: Tensor, loss_of: Callable[..., Tensor], of: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """The loss of the whole batch's outputs, and its gradients."""
        if self._pieces == 1:
            loss = loss_of(*self._forward(inputs))
            return loss, _backward([loss], None, of)
        # The loss sees every output at once, so it is the same however the batch is cut. Each
        # piece is then run again, with the same dropout, to carry its share back.
        with torch.random.fork_rng([inputs.device] if inputs.is_cuda else []):
            outputs = [output.requires_grad_() for output in self.outputs(inputs)]
        loss = loss_of(*outputs)
        slopes = _backward([loss], None, outputs)
        total = [torch.zeros_like(parameter) for parameter in of]
        cut = (whole.chunk(self._pieces) for whole in (inputs, *slopes))
        for piece, *its_slopes in zip(*cut, strict=True):
            torch._foreach_add_(total, _backward(self._forward(piece), its_slopes, of))
        return loss, total

    def _forward(self, inputs: Tensor) -> Sequence[Tensor]:
        if not self._bf16:
            return _several(self._model(inputs))
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return [output.float() for output in _several(self._model(inputs))]


def _several(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _backward(
    outputs: Sequence[Tensor], slopes: Sequence[Tensor] | None, of: Sequence[Tensor]
) -> list[Tensor]:
    gradients = torch.autograd.grad(outputs, of, slopes, materialize_grads=True)
    return [gradient.contiguous() for gradient in gradients]
