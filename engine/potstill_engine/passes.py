"""Runs a student forwards and backwards, at the chosen precision and within the memory there is."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from potstill_engine.methods import Batch


class Passes:
    def __init__(self, student: nn.Module, pieces: int, *, bf16: bool) -> None:
        self._student = student
        self._pieces = pieces
        self._bf16 = bf16

    @torch.no_grad()
    def outputs(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._forward(piece) for piece in inputs.chunk(self._pieces)])

    def gradients(
        self, batch: Batch, loss_of: Callable[[Tensor, Batch], Tensor], of: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """The loss of the whole batch, and its gradients."""
        if self._pieces == 1:
            loss = loss_of(self._forward(batch.inputs), batch)
            return loss, _backward(loss, None, of)
        # The loss sees every output at once, so it is the same however the batch is cut. Each
        # piece is then run again, with the same dropout, to carry its share back.
        device = batch.inputs.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            outputs = self.outputs(batch.inputs).requires_grad_()
        loss = loss_of(outputs, batch)
        (slopes,) = torch.autograd.grad(loss, outputs)
        total = [torch.zeros_like(parameter) for parameter in of]
        pieces = zip(batch.inputs.chunk(self._pieces), slopes.chunk(self._pieces), strict=True)
        for inputs, slope in pieces:
            torch._foreach_add_(total, _backward(self._forward(inputs), slope, of))
        return loss, total

    def _forward(self, inputs: Tensor) -> Tensor:
        if not self._bf16:
            return self._student(inputs)  # type: ignore[no-any-return]
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return self._student(inputs).float()  # type: ignore[no-any-return]


def _backward(outputs: Tensor, slopes: Tensor | None, of: Sequence[Tensor]) -> list[Tensor]:
    gradients = torch.autograd.grad(outputs, of, slopes, materialize_grads=True)
    return [gradient.contiguous() for gradient in gradients]
