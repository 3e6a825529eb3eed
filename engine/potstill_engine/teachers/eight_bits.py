"""Runs a teacher's linear layers in 8 bits, which is the fast way on a processor without bf16.

A transformer's few huge channels would leave no digits for the rest, so part of their scale moves
into the weights: Xiao et al. 2023, "SmoothQuant". Each token has its own scale, so that a row's
answer does not depend on its batch.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from potstill.spec import Training
from potstill_engine import layers
from potstill_engine.precision import Precision, wants_bf16

# Below this, converting the activations costs more than it saves.
_LEAST_WIDTH = 256
# Seven bits, since AVX2 adds pairs of products in sixteen, where eight would overflow.
_WEIGHT_STEPS = 63
_ZERO = 128
_TRANSPOSED = "Conv1D"  # GPT-2's linear layer.

Sizes = dict[Tensor, Tensor]
"""For a layer's weight, the largest value that each of its input channels has had."""


def or_bf16(module: nn.Module, training: Training, device: str) -> Precision | None:
    """Whichever is faster than fp32 for a transformer here, unless the user has chosen fp32."""
    if wants_bf16(training, device):
        return "bf16"
    is_x86 = device == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    pays = is_x86 and any(map(_is_wide, module.modules()))
    return "int8" if pays and not training.precision else None


@contextmanager
def measuring(module: nn.Module, sizes: Sizes) -> Iterator[None]:
    """Fills `sizes` from what passes through `module` meanwhile."""

    def measure(layer: Any, given: tuple[Tensor]) -> None:
        if given[0].numel():
            seen = given[0].flatten(0, -2).abs().amax(dim=0)
            sizes[layer.weight] = seen.maximum(sizes.get(layer.weight, seen))

    with ExitStack() as hooks:
        for layer in filter(_is_wide, module.modules()):
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        yield


def converted(module: nn.Module, sizes: Sizes, spared: Collection[str] = ()) -> nn.Module:
    """A copy with the measured layers in 8 bits, but for those whose names end as in `spared`."""
    twin = layers.twin(module)
    for name, layer in list(twin.named_modules()):
        if _is_wide(layer) and layer.weight in sizes and not name.endswith(tuple(spared)):
            twin.set_submodule(name, _Linear(layer, sizes[layer.weight]))
    return twin


def _is_wide(layer: Any) -> bool:
    is_linear = isinstance(layer, nn.Linear) or type(layer).__name__ == _TRANSPOSED
    return is_linear and min(layer.weight.shape) >= _LEAST_WIDTH


class _Linear(nn.Module):
    @torch.no_grad()
    def __init__(self, layer: Any, sizes: Tensor) -> None:
        super().__init__()
        self.weight = layer.weight if isinstance(layer, nn.Linear) else layer.weight.T
        self.bias = layer.bias
        sizes = sizes.clamp(min=0.05 * sizes.median() + 1e-6)  # For those that were quiet then.
        self._gains = (self.weight.abs().amax(dim=0).clamp(min=1e-9) / sizes).sqrt()
        weight = self.weight / self._gains
        scales = weight.abs().amax(dim=1).clamp(min=1e-30) / _WEIGHT_STEPS
        steps = weight.div_(scales[:, None]).round_().to(torch.int8).contiguous()
        zeros = torch.zeros(len(scales), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack(steps, None), scales, zeros

    def forward(self, values: Tensor) -> Tensor:
        rows = values.flatten(0, -2) * self._gains
        scales = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).div_(127).clamp_(min=1e-30)
        steps = rows.div_(scales).add_(_ZERO + 0.5).to(torch.uint8)
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        sums = (
            sums.mul_(scales)
            if self.bias is None
            else torch.addcmul(self.bias, sums, scales, out=sums)
        )
        return sums.view(*values.shape[:-1], len(self.weight))
