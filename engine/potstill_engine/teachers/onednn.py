"""Runs a teacher's linear layers and convolutions through oneDNN, as PyTorch's compiler would.

PyTorch otherwise gives fp32 products to MKL, which leaves AVX-512 unused on AMD processors, and
lays weights out afresh for every batch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_ALONE: Any = ("none", [], "")  # No operation is fused after the product.


def pays(device: str) -> bool:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device == "cpu" and has_avx512 and bool(torch.backends.mkldnn.is_available())


class Kernels(TorchFunctionMode):
    """For inference only."""

    def __init__(self) -> None:
        super().__init__()
        self._packed: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear:
            function = self._linear
        elif function is functional.conv2d and _is_plain_convolution(args):
            function = self._convolution
        return function(*args, **kwargs or {})

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
        weight = self._laid_out(weight, torch.ops.mkldnn._reorder_linear_weight)
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, *_ALONE)

    def _convolution(self, input: Tensor, weight: Tensor, bias: Tensor | None, *given: Any) -> Any:
        stride, padding, dilation, groups = given
        shape = padding, stride, dilation, groups
        weight = self._laid_out(
            weight, torch.ops.mkldnn._reorder_convolution_weight, *shape, input.shape
        )
        return torch.ops.mkldnn._convolution_pointwise(input, weight, bias, *shape, *_ALONE)

    def _laid_out(self, weight: Tensor, reorder: Callable[..., Tensor], *settings: Any) -> Tensor:
        # Not in fp32, which sees few rows here, and whose second copy would be twice the size.
        if weight.dtype != torch.bfloat16 or not isinstance(weight, nn.Parameter):
            return weight
        if weight not in self._packed:
            self._packed[weight] = reorder(weight, *settings)
        return self._packed[weight]


def _is_plain_convolution(args: tuple[Any, ...]) -> bool:
    """As `nn.Conv2d` calls it, with its padding in numbers."""
    match args:
        case _, Tensor(dtype=torch.bfloat16), _, (_, _), (_, _), (_, _), int():
            return True
    return False
