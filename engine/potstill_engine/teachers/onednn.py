"""Runs a teacher's linear layers through oneDNN, as PyTorch's own compiler would.

PyTorch otherwise gives fp32 to MKL, which leaves AVX-512 unused on AMD processors, and lays bf16
weights out afresh for every batch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def pays(device: str) -> bool:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device == "cpu" and has_avx512 and bool(torch.backends.mkldnn.is_available())


class Linears(TorchFunctionMode):
    """For inference only."""

    def __init__(self) -> None:
        super().__init__()
        self._packed: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        chosen = self._linear if function is functional.linear else function
        return chosen(*args, **kwargs or {})

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
        # Not in fp32, which sees few rows here, and whose second copy would be twice the size.
        if weight.dtype == torch.bfloat16 and isinstance(weight, torch.nn.Parameter):
            if weight not in self._packed:
                self._packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight)
            weight = self._packed[weight]
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
