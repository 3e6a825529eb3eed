"""Finds a model's layers, and reads their activations as it runs."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

VECTOR, TOKENS, MAP = 2, 3, 4
"""What an activation is, by its number of axes."""


@dataclass(frozen=True)
class Layer:
    name: str
    module: nn.Module
    shape: tuple[int, ...]
    """Of its activation, with channels last."""

    @property
    def kind(self) -> int:
        return len(self.shape)


def named(model: nn.Module) -> dict[str, nn.Module]:
    """As the model's own library names them, without the wrapper that the engine adds."""
    return {name.removeprefix("transformer."): m for name, m in model.named_modules() if name}


def twin[Model: nn.Module](model: Model) -> Model:
    """A copy that shares the weights, so that its layers can be changed at little cost."""
    return copy.deepcopy(model, {id(each): each for each in model.parameters()})


@contextmanager
def tapped(layers: Mapping[str, nn.Module]) -> Iterator[dict[str, Tensor]]:
    """Fills with each layer's activation, channels last, in the order in which they finish."""
    seen: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.enter_context(module.register_forward_hook(partial(_keep, seen, name)))
        yield seen


@torch.no_grad()
def traced(layers: Mapping[str, nn.Module], run: Callable[[], object], rows: int) -> list[Layer]:
    """Those that give an activation for each of the `rows` rows that `run` passes through."""
    with tapped(layers) as seen:
        run()
    return [
        Layer(name, layers[name], tuple(values.shape))
        for name, values in seen.items()
        if VECTOR <= values.ndim <= MAP and len(values) == rows
    ]


def blocks(layers: list[Layer]) -> list[Layer]:
    """The units that the model repeats: the outermost of those with a number for a name."""
    numbered = [layer for layer in layers if layer.name.rpartition(".")[2].isdecimal()]
    prefixes = tuple(f"{layer.name}." for layer in numbered)
    outermost = [layer for layer in numbered if not layer.name.startswith(prefixes)]
    of_tokens = [layer for layer in outermost if layer.kind == TOKENS]
    return of_tokens or stages(layers) or outermost or layers


def stages(layers: list[Layer]) -> list[Layer]:
    """For each size of map, largest first, the last of the outermost layers that give one."""
    maps = [layer for layer in layers if layer.kind == MAP and min(layer.shape[1:3]) > 1]
    # What a block holds before it shrinks the map is no stage's end.
    whole = {x.name: x.shape[1:3] for x in maps if x.name.rpartition(".")[2].isdecimal()}
    ends = [x for x in maps if whole.get(x.name.rpartition(".")[0], x.shape[1:3]) == x.shape[1:3]]
    last = {x.shape[1:3]: x for x in sorted(ends, key=lambda x: -x.name.count("."))}
    return [last[sides] for sides in sorted(last, reverse=True)]


def penultimate(layers: list[Layer]) -> Layer:
    """What the last linear layer is given."""
    linears = [at for at, layer in enumerate(layers) if isinstance(layer.module, nn.Linear)]
    return layers[max(0, linears[-1] - 1)] if linears else layers[-1]


def pooled(values: Tensor, real: Tensor | None) -> Tensor:
    """One vector for each row: the mean over a map, or over the tokens that are `real`."""
    if values.ndim == VECTOR:
        return values
    if real is None or values.shape[:-1] != real.shape:
        return values.flatten(1, -2).mean(dim=1)
    return (values * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True).clamp(min=1)


def _keep(seen: dict[str, Tensor], name: str, _: nn.Module, __: object, output: Any) -> None:
    values = output if isinstance(output, Tensor) or not output else output[0]
    if not (isinstance(values, Tensor) and values.is_floating_point()):
        return
    # Maps have channels first, unless it is their middle axes that form the square.
    if values.ndim == MAP and not values.shape[1] == values.shape[2] != values.shape[3]:
        values = values.movedim(1, -1)
    seen.pop(name, None)
    seen[name] = values.clone()  # The next layer may work in place.
