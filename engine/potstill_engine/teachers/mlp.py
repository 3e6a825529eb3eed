"""A multilayer perceptron, rebuilt from its weights."""

import re
from collections.abc import Callable
from itertools import pairwise, permutations

import torch
from torch import Tensor, nn

from potstill.errors import InputError
from potstill.inputs import ArrayInput
from potstill.readers.data_file import Array
from potstill.runtime import open_session
from potstill.spec import MlpArchitecture
from potstill_engine import perceptron
from potstill_engine.job import Job
from potstill_engine.onnx_graph import Graph
from potstill_engine.teachers.base import Teacher
from potstill_engine.teachers.state_dicts import Weights

_BATCH_ROWS = 1024
_MAX_NAME_PATTERNS = 6


class MlpTeacher(Teacher):
    input: ArrayInput
    outputs_logits = True

    def __init__(self, weights: Weights, architecture: MlpArchitecture, job: Job) -> None:
        tensors = weights.tensors
        order = _in_order(_layers(tensors), weights)
        linears = [
            perceptron.linear(tensors[f"{layer}weight"], tensors.get(f"{layer}bias"))
            for layer in order
        ]
        self._names = [layer.rstrip(".") for layer in order]
        self.hidden = [linear.out_features for linear in linears[:-1]]
        self.activation = architecture.activation
        self.device = job.order.device
        self._layers: nn.Sequential = perceptron.stack(linears, architecture.activation)
        self._layers.to(self.device).eval().requires_grad_(False)
        self.input = ArrayInput(name="input", dtype="float32", shape=[linears[0].in_features])
        self.input.name_columns(job.teacher.columns)
        self.parameters = sum(tensor.numel() for tensor in tensors.values())

    def run(self, rows: Array) -> Array:
        batches = torch.from_numpy(rows).to(self.device).split(_BATCH_ROWS)
        return torch.cat([self._layers(batch) for batch in batches]).cpu().numpy()

    def named_layers(self) -> dict[str, nn.Module]:
        return perceptron.hidden(self._layers, self._names) or {self._names[0]: self._layers[0]}

    def pass_through(self, rows: Array) -> None:
        self._layers(torch.from_numpy(rows).to(self.device))

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        # Timed in the student's runtime: torch's overhead for one row would flatter the student.
        graph = Graph()
        output = perceptron.write(graph, self._layers, graph.float_rows(self.input))
        session = open_session(graph.finish(output, "logits", None), threads=1)
        return "onnxruntime", lambda rows: session.run(None, self.input.feed(rows))


def _layers(tensors: dict[str, Tensor]) -> list[str]:
    """The prefix of each linear layer's `weight` and `bias`."""
    for name, tensor in tensors.items():
        if tensor.is_meta or tensor.layout != torch.strided or not tensor.numel():
            raise _not_an_mlp(f"{name}, with shape {tuple(tensor.shape)}, is empty or sparse")
    layers = [
        name.removesuffix("weight")
        for name, tensor in tensors.items()
        if name.endswith("weight") and tensor.ndim == 2 and tensor.is_floating_point()
    ]
    for name, tensor in tensors.items():
        layer = name.removesuffix("weight").removesuffix("bias")
        is_bias = layer in layers and tensor.shape == tensors[f"{layer}weight"].shape[:1]
        if not (layer in layers and (name.endswith("weight") or is_bias)):
            raise _not_an_mlp(f"{name}, with shape {tuple(tensor.shape)}, is not a linear layer's")
    if not layers:
        raise _not_an_mlp("there are no weights")
    return layers


def _in_order(layers: list[str], weights: Weights) -> list[str]:
    """The order in which the layers run, from their sizes and the numbers in their names."""

    def chained(order: list[str]) -> bool:
        shapes = [weights.tensors[f"{layer}weight"].shape for layer in order]
        return all(first[0] == second[1] for first, second in pairwise(shapes))

    groups: dict[str, list[str]] = {}
    for layer in sorted(layers, key=lambda name: [int(n) for n in re.findall(r"\d+", name)]):
        groups.setdefault(re.sub(r"\d+", "", layer), []).append(layer)
    arrangements = permutations(groups.values()) if len(groups) <= _MAX_NAME_PATTERNS else ()
    orders = [[layer for group in arranged for layer in group] for arranged in arrangements]
    orders = list(filter(chained, orders))
    if len(orders) == 1:
        return orders[0]
    if weights.ordered and chained(layers):
        return layers
    names = ", ".join(layer.rstrip(".") for layer in layers)
    fault = "could run in several orders" if orders else "have sizes that do not form a chain"
    raise _not_an_mlp(f"the layers {names} {fault}")


def _not_an_mlp(reason: str) -> InputError:
    return InputError(
        "wrong_architecture",
        f"These are not the weights of a plain `mlp`: {reason}. Export the model to ONNX instead.",
        "architecture",
    )
