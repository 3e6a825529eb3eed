"""Linear layers with an activation between them, in torch and in ONNX."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import sqrt

import numpy as np
import torch
from torch import Tensor, nn

from potstill.spec import Activation
from potstill_engine.onnx_graph import Graph


def _gelu(graph: Graph, x: str) -> str:
    error = graph.op("Erf", graph.op("Div", x, np.float32(2**0.5)))
    doubled = graph.op("Mul", x, graph.op("Add", error, np.float32(1)))
    return graph.op("Mul", doubled, np.float32(0.5))


_ACTIVATIONS: dict[Activation, tuple[type[nn.Module], Callable[[Graph, str], str]]] = {
    "relu": (nn.ReLU, lambda graph, x: graph.op("Relu", x)),
    "gelu": (nn.GELU, _gelu),
    "silu": (nn.SiLU, lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x))),
    "tanh": (nn.Tanh, lambda graph, x: graph.op("Tanh", x)),
    "sigmoid": (nn.Sigmoid, lambda graph, x: graph.op("Sigmoid", x)),
    "leaky_relu": (nn.LeakyReLU, lambda graph, x: graph.op("LeakyRelu", x, alpha=0.01)),
    "elu": (nn.ELU, lambda graph, x: graph.op("Elu", x)),
}


def linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight.detach().float())
    layer.bias = nn.Parameter(torch.zeros(len(weight)) if bias is None else bias.detach().float())
    return layer


def count(sizes: list[int]) -> int:
    """The parameters in layers of these sizes, the input's first."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def learning_rate(sizes: list[int]) -> float:
    """The peak rate for preconditioned steps. Wider layers want less."""
    return 0.03 / sqrt(max(1, max(sizes[1:-1], default=1) / 32))


def unscaled(layers: nn.Sequential, centre: Tensor, scale: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weight and bias in float64, the last with the outputs' scaling folded in."""
    linears = [
        (layer.weight.detach().double(), layer.bias.detach().double())
        for layer in layers
        if isinstance(layer, nn.Linear)
    ]
    weight, bias = linears[-1]
    return [*linears[:-1], (weight * scale[:, None], bias * scale + centre)]


def stack(linears: Sequence[nn.Linear], activation: Activation) -> nn.Sequential:
    layers = [layer for each in linears for layer in (each, _ACTIVATIONS[activation][0]())]
    return nn.Sequential(*layers[:-1])


def hidden(layers: nn.Sequential, names: Sequence[str] = ()) -> dict[str, nn.Module]:
    """Each activation, under the name of the linear layer before it."""
    names = names or [f"layers.{at}" for at in range(0, len(layers), 2)]
    return dict(zip(names, list(layers)[1::2], strict=False))


def write(graph: Graph, layers: nn.Sequential, value: str) -> str:
    activations = dict(_ACTIVATIONS.values())
    for layer in layers:
        if isinstance(layer, nn.Linear):
            value = graph.op("Gemm", value, layer.weight, layer.bias, transB=1)
        else:
            value = activations[type(layer)](graph, value)
    return value
