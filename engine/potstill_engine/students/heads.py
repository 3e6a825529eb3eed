"""A student's last layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill_engine import perceptron
from potstill_engine.onnx_graph import Graph
from potstill_engine.passes import Passes
from potstill_engine.precision import wants_bf16
from potstill_engine.rows import pieces
from potstill_engine.students.base import Brief, Student

_SAMPLE_ROWS = 4096
_RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1)


class Head(nn.Module):
    """A linear layer that trains on outputs near 0 and 1, whatever their units."""

    centre: Tensor
    scale: Tensor

    def __init__(self, features: int, brief: Brief) -> None:
        super().__init__()
        material, self._task = brief.material, brief.task
        self.features = nn.Identity()  # So that a method can name what the head is given.
        self.linear = nn.Linear(features, brief.task.width)
        scaling = brief.task.output_scaling(
            material.soft_labels[material.split.train[:_SAMPLE_ROWS]]
        )
        for name, values in zip(("centre", "scale"), scaling, strict=True):
            self.register_buffer(name, torch.from_numpy(values).float())

    def forward(self, features: Tensor) -> Tensor:
        features = self.features(features)
        outputs = torch.addcmul(self.centre, self.linear(features).float(), self.scale)
        return nn.functional.normalize(outputs) if self._task.unit_length else outputs

    def folded(self) -> nn.Linear:
        weight, bias = self.linear.weight, self.linear.bias
        return perceptron.linear(weight * self.scale[:, None], bias * self.scale + self.centre)

    def finish(self, graph: Graph, features: str) -> bytes:
        """The model that ends with this layer."""
        value = perceptron.write(graph, nn.Sequential(self.folded()), features)
        if self._task.unit_length:
            length = graph.op("Max", graph.op("ReduceL2", value, axes=[1]), np.float32(1e-12))
            value = graph.op("Div", value, length)
        return graph.finish(value, self._task.output_name, self._task.width)

    def weights(self) -> dict[str, Tensor]:
        return dict(self.folded().state_dict(prefix="head."))


def replace_last_linear(model: nn.Module, width: int, run: Callable[[], object]) -> nn.Linear:
    """Give a library's classifier `width` outputs. Only a `run` of it shows which layer is last."""
    linears: list[str] = []
    with ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear):
                hooks.enter_context(module.register_forward_hook(partial(_note, linears, name)))
        run()
    if not linears:
        message = "The model does not end in a linear layer, so it cannot be given a new one."
        raise InputError("unsupported_model", message, "student")
    head = nn.Linear(model.get_submodule(linears[-1]).in_features, width)  # type: ignore[arg-type]
    model.set_submodule(linears[-1], head)
    return head


@torch.no_grad()
def fit(
    student: Student,
    head: nn.Linear,
    brief: Brief,
    batch_rows: int,
    ridges: Sequence[float] = _RIDGES,
) -> None:
    """Solve for `head` by ridge regression, so that training starts from a working student.

    A random head's first gradients would also undo what the layers below it already know.
    """
    split, task = brief.material.split, brief.task
    task.output_scaling(brief.material.soft_labels[split.train[:_SAMPLE_ROWS]])
    sample = split.train[: max(_SAMPLE_ROWS, 20 * task.width)]
    batches = _features(student, head, brief, sample, batch_rows)
    features, targets = map(torch.cat, zip(*batches, strict=True))
    targets = task.centred(targets)
    centre, mean = features.mean(dim=0), targets.mean(dim=0)
    features, targets = features - centre, targets - mean
    strengths, axes = torch.linalg.eigh((features.T @ features).double())
    strengths, rotated = strengths.clamp(min=0), (features @ axes.float()).double()
    projected = rotated.T @ targets.double()

    def solution(ridge: float) -> tuple[float, Tensor]:
        """With its leave-one-out error, which ridge regression gives for free."""
        inverse = 1 / (strengths + ridge * strengths.mean() + 1e-12)
        weights = inverse[:, None] * projected
        leverage = rotated.square() @ inverse + 1 / len(features)
        errors = (rotated @ weights - targets) / (1 - leverage[:, None]).clamp(min=1e-9)
        return float(errors.square().mean()), (axes @ weights).T

    _, weight = min(map(solution, ridges), key=lambda pair: pair[0])
    head.weight.copy_(weight)
    head.bias.copy_(mean - head.weight.cpu() @ centre)


def _note(names: list[str], name: str, *_: object) -> None:
    names.append(name)


def _features(
    student: Student, head: nn.Linear, brief: Brief, indices: Array, batch_rows: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """What `head` receives for these rows, with their soft labels."""
    job, material = brief.job, brief.material
    inputs = student.encoded(material.rows)
    if (lengths := inputs.lengths(indices)) is not None:
        indices = indices[np.argsort(lengths, kind="stable")]
    bf16 = wants_bf16(job.spec.training, job.order.device)
    passes = Passes(student.to(job.order.device).eval(), job.micro_batches, bf16=bf16)
    take = inputs.on(job.order.device)
    seen: list[Tensor] = []
    with head.register_forward_pre_hook(lambda _, given: seen.append(given[0].float().cpu())):
        for some in pieces(indices, batch_rows):
            passes.outputs(take(some))
            yield torch.cat(seen).flatten(1), torch.from_numpy(material.soft_labels[some])
            seen.clear()
            job.advance(0)
