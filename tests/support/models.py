"""Tiny teachers and data for arrays, and a way to distil them without a service."""

import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import pyarrow.parquet
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from potstill import InputError, Report, Student, protocol
from potstill_engine import standalone
from potstill_engine.host import Host

DEVICE = os.environ.get("TEST_DEVICE", "cpu")
WIDTH, CLASSES = 6, 3
RELU = {"name": "mlp", "activation": "relu"}
BRIEF = {"epochs": 2, "synthetic_rows": 0}
"""For a test that needs a job to finish, but not a good student."""
ENOUGH = {"epochs": 60, "synthetic_rows": 600}
"""For a student that copies these teachers well."""


def rows(count=200, seed=0, width=WIDTH):
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)


def mlp(sizes=(WIDTH, 32, CLASSES), activation=nn.ReLU, seed=0):
    """Untrained, but confident, and with every class about as common as the others on `rows`."""
    torch.manual_seed(seed)
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    model = nn.Sequential(*layers[:-1]).requires_grad_(False)
    usual = model(torch.from_numpy(rows(500, width=sizes[0])))
    gain = 3 / usual.std(dim=0)
    model[-1].weight *= gain[:, None]
    model[-1].bias.sub_(usual.mean(dim=0)).mul_(gain)
    return model


def outputs(model, data):
    with torch.no_grad():
        return model(torch.from_numpy(data)).numpy()


def onnx_model(model=None, *, batch="batch", shape=None, dtype="float32", then=()):
    """A ReLU `mlp` from `x` to `y`. `then` lists operators to append, as `(name, *constants)`."""
    model = mlp() if model is None else model
    steps = [("Cast",), ("Flatten",)]
    for layer in model:
        is_linear = isinstance(layer, nn.Linear)
        steps.append(
            ("Gemm", layer.weight.numpy().T, layer.bias.numpy()) if is_linear else ("Relu",)
        )
    nodes, constants, value = [], [], "x"
    for number, (operator, *arrays) in enumerate([*steps, *then]):
        names = [f"constant_{number}_{at}" for at in range(len(arrays))]
        constants += map(numpy_helper.from_array, map(np.asarray, arrays), names, strict=True)
        attributes = {"to": TensorProto.FLOAT} if operator == "Cast" else {}
        nodes.append(helper.make_node(operator, [value, *names], [f"step_{number}"], **attributes))
        value = nodes[-1].output[0]
    nodes[-1].output[0] = "y"
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    source = helper.make_tensor_value_info("x", kind, [batch, *(shape or [model[0].in_features])])
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "teacher", [source], [result], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save(folder, name, content):
    """`content` as a file: ONNX, an array, named arrays, raw bytes, or else by `torch.save`."""
    if isinstance(content, Path):
        return content
    path = Path(mkdtemp(dir=folder), name)
    with path.open("wb") as file:
        if isinstance(content, onnx.ModelProto):
            file.write(content.SerializeToString())
        elif isinstance(content, bytes):
            file.write(content)
        elif isinstance(content, np.ndarray):
            np.save(file, content)
        elif isinstance(content, dict) and all(type(v) is np.ndarray for v in content.values()):
            np.savez(file, **content)
        else:
            torch.save(content, file)
    return path


class RecordingHost(Host):
    def __init__(self):
        self.messages = []

    def tell(self, message):
        self.messages.append(message)

    def told(self, kind):
        return [message for message in self.messages if isinstance(message, kind)]

    def curve(self, name):
        """One measured value by step."""
        return {point.step: point.values[name] for point in self.told(protocol.Measured)}


@dataclass(frozen=True)
class Finished:
    report: Report
    folder: Path
    host: RecordingHost

    def artifact(self, name):
        return self.folder / protocol.OUTPUTS / name

    @property
    def student(self):
        return Student(self.artifact("student.zip"), threads=1)

    @property
    def onnx(self):
        return self.artifact("student.onnx").read_bytes()

    @property
    def warnings(self):
        return {warning.code for warning in self.report.warnings}

    def soft_labels(self, column="logits"):
        table = pyarrow.parquet.read_table(self.artifact("soft_labels.parquet"))
        return np.array(table[column].to_pylist())


def distill(
    folder,
    model=None,
    data=None,
    eval_data=None,
    *,
    job=None,
    host=None,
    limits=None,
    student_file=None,
    hub=True,
    **spec,
):
    """Run a job on whatever `save` takes. `spec` holds its fields. `job` reuses a job's folder."""
    files = {"transfer_set": save(folder, "data", rows() if data is None else data)}
    if isinstance(model, str):
        spec["teacher"] = {"hub": model}
    elif isinstance(model, list):  # An ensemble, or with none of them no teacher at all.
        files |= {f"teacher.ensemble.{n}": save(folder, "model", m) for n, m in enumerate(model)}
    else:
        files["teacher"] = save(folder, "model", onnx_model() if model is None else model)
    if student_file:
        files["student"] = student_file
    if eval_data is not None:
        files["eval_set"] = save(folder, "eval_data", eval_data)
    job, host = job or Path(mkdtemp(dir=folder)), host or RecordingHost()
    order = {"hub": hub, "device": DEVICE} | ({"limits": limits} if limits else {})
    report = standalone.distill(job, files, {"training": BRIEF} | spec, host, **order)
    return Finished(report, job, host)


def refusal(folder, *files, **spec):
    """The error with which such a job is refused, which must come before any training."""
    host = RecordingHost()
    with pytest.raises(InputError) as caught:
        distill(folder, *files, host=host, **spec)
    assert not host.told(protocol.Measured)
    return caught.value
