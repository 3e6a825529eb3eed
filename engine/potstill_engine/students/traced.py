"""Exports a library's model, whose graph is too large to write by hand."""

import io
import logging
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn

_OPSET = 18


class _Named(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self._names = names

    def forward(self, inputs: list[Tensor]) -> Tensor:
        outputs: Tensor = self.model(**dict(zip(self._names, inputs, strict=True)))
        return outputs


def of_fixed_size(model: nn.Module, name: str, example: Tensor, output: str) -> bytes:
    """For one input in which only the batch varies.

    That is safe for the older, tracing exporter, which takes a seventh of the time.
    """
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=[name],
            output_names=[output],
            dynamic_axes={name: {0: "batch"}, output: {0: "batch"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()


def to_onnx(
    model: nn.Module, example: Mapping[str, Tensor], output: str, free_axes: list[str]
) -> bytes:
    """`model` takes its inputs by name. `free_axes` names their first axes."""
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Named(model, list(example)).eval(),
            (list(example.values()),),
            input_names=list(example),
            dynamic_shapes=([dict(enumerate(free_axes)) for _ in example],),
            opset_version=_OPSET,
            optimize=False,  # The runtime does the same on loading, far sooner.
            verbose=False,
        )
    assert program is not None
    # Not through `output_names`, which breaks the model if an inner value has that name.
    for value in (value for node in program.model.graph for value in node.outputs):
        if value.name == output:
            value.name = f"{output}_inner"
    program.model.graph.outputs[0].name = output
    proto = program.model_proto
    # The exporter notes each node's stack trace, with this machine's paths in it.
    for part in (*proto.graph.node, *proto.graph.value_info, *proto.graph.initializer, proto.graph):
        del part.metadata_props[:]
    serialised: bytes = proto.SerializeToString()
    return serialised
