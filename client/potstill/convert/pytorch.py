"""A PyTorch module or exported program as ONNX."""

import copy
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from potstill.convert import check, examples
from potstill.errors import InputError

Model = nn.Module | ExportedProgram

_NAMES: dict[str, Any] = {"input_names": ["input"], "output_names": ["output"]}


def from_torch(model: Model, path: Path, example: Any = None) -> check.Check:
    """Write `model`, which takes one tensor, to `path`, and check it on the rows of `example`."""
    if isinstance(model, ExportedProgram):
        # Its guards pin the batch size that it happened to be exported with.
        module: Any = model.module(check_guards=False)
        module.validate_inputs = False
        advice = "Export it with `dynamic_shapes`, so that its batch size is free."
    else:
        with check.refusing("The model could not be copied"), torch.no_grad():
            module = copy.deepcopy(model).cpu().float().eval()
        advice = ""
    rows = _rows(model, example)
    with check.refusing("The model does not run on the example rows", advice), torch.no_grad():
        answers = [_first(module(batch)).reshape(-1) for batch in rows.split(check.BATCH_ROWS)]
        expected = torch.cat(answers).reshape(len(rows), -1).numpy()

    with (
        check.refusing("The model cannot be exported to ONNX with a free batch size", advice),
        warnings.catch_warnings(action="ignore"),
    ):
        # Two rows, since the exporter takes a size of 1 for a constant.
        export = _export_script if type(module).__module__.startswith("torch.jit") else _export
        export(module, rows[[0, -1]], path)
    return check.compare(path, {"input": rows.numpy()}, "output", expected)


def _export(module: Any, rows: Tensor, path: Path) -> None:
    shapes = ({0: Dim.DYNAMIC},)
    program: Any = torch.onnx.export(
        module, (rows,), dynamic_shapes=shapes, verbose=False, **_NAMES
    )
    # PyTorch leaves an axis that is not of size 1 alone, where ONNX would fail.
    for node in program.model.graph:
        ends = [value.shape for value in (*node.inputs[:1], *node.outputs[:1]) if value]
        if node.op_type == "Squeeze" and None not in ends and len(set(map(len, ends))) == 1:
            node.op_type = "Identity"
            node.resize_inputs(1)
    program.save(path, external_data=False)


def _export_script(module: Any, rows: Tensor, path: Path) -> None:
    """Only the older exporter reads TorchScript."""
    free = {"input": {0: "batch"}, "output": {0: "batch"}}
    torch.onnx.export(module, (rows,), path, dynamic_axes=free, dynamo=False, **_NAMES)


def _rows(model: Model, example: Any) -> Tensor:
    like = _usual_input(model)
    if example is None:
        if like is None or not like.is_floating_point():
            message = "The model does not say what it takes. Give some real rows with `--example`."
            raise InputError("needs_example", message)
        example = examples.made_up(*like.shape[1:])
    rows = torch.from_numpy(examples.as_numbers(examples.load(example)))
    return rows.to(torch.float32 if like is None else like.dtype)


def _usual_input(model: Model) -> Tensor | None:
    """A tensor with the type of the model's input and, if that is a float, with its shape."""
    if isinstance(model, ExportedProgram):
        arguments = model.example_inputs[0] if model.example_inputs else ()
        return next(iter(arguments), None)
    for layer in model.modules():
        for weight in layer.parameters(recurse=False):
            if isinstance(layer, nn.Embedding):
                return torch.zeros(1, dtype=torch.int64)
            return torch.zeros(1, weight.shape[1]) if weight.ndim == 2 else None
    return None


def _first(outputs: Any) -> Tensor:
    if isinstance(outputs, Tensor):
        return outputs
    return _first(next(iter(outputs.values() if isinstance(outputs, Mapping) else outputs)))
