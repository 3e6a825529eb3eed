"""Runs a teacher's linear layers in 8 bits, which is the fast way on a processor without bf16.

A transformer's few huge channels would leave no digits for the rest, so part of their scale moves
into the weights: Xiao et al. 2023, "SmoothQuant". Each token has its own scale, so that a row's
answer does not depend on its batch.
"""

import copy

import torch
from torch import Tensor, nn

# Below this, converting the activations costs more than it saves.
_LEAST_WIDTH = 256
# Seven bits, since AVX2 adds pairs of products in sixteen, where eight would overflow.
_WEIGHT_STEPS = 63
_ZERO = 128


def pays(module: nn.Module, device: str) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device == "cpu" and is_x86 and any(map(_is_wide, module.modules()))


def converted(module: nn.Module) -> nn.Module:
    """A copy that shares the original's weights."""
    twin = copy.deepcopy(module, {id(parameter): parameter for parameter in module.parameters()})
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, nn.Linear) and _is_wide(layer):
            twin.set_submodule(name, _Linear(layer))
    return twin


def _is_wide(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _LEAST_WIDTH


class _Linear(nn.Module):
    """It takes the channels' sizes from the first rows that it sees."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self._packed: tuple[Tensor, ...] = ()

    def forward(self, values: Tensor) -> Tensor:
        rows = values.reshape(-1, values.shape[-1])
        if not self._packed:
            self._pack(rows)
        rows = rows * self._gains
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
        return sums.view(*values.shape[:-1], -1)

    def _pack(self, rows: Tensor) -> None:
        sizes = rows.abs().amax(dim=0)
        sizes = sizes.clamp(min=0.05 * sizes.median() + 1e-6)  # For those that were quiet just now.
        self._gains = (self.weight.abs().amax(dim=0).clamp(min=1e-9) / sizes).sqrt()
        weight = self.weight / self._gains
        scales = weight.abs().amax(dim=1).clamp(min=1e-30) / _WEIGHT_STEPS
        steps = (weight / scales[:, None]).round().to(torch.int8)
        zeros = torch.zeros(len(scales), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack(steps, None), scales, zeros
