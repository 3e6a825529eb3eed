"""A teacher and data small enough that a job takes a fraction of a second."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

QUICK = {"epochs": 5, "synthetic_rows": 64}
ENDLESS = {"epochs": 1_000_000, "batch_size": 8, "synthetic_rows": 0}


@dataclass(frozen=True)
class Samples:
    onnx: Path
    weights: Path
    rows: Path
    labelled: Path


def write(folder):
    random = np.random.default_rng(0)
    weight = random.normal(size=(3, 6)).astype(np.float32)
    rows = random.normal(size=(400, 6)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weight"], ["logits"])],
        "teacher",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 6])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 3])],
        [numpy_helper.from_array(weight.T.copy(), "weight")],
    )
    names = ("teacher.onnx", "teacher.safetensors", "rows.npy", "labelled.npz")
    files = Samples(*(folder / name for name in names))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, files.onnx)
    safetensors.numpy.save_file({"weight": weight, "bias": np.zeros(3, np.float32)}, files.weights)
    np.save(files.rows, rows[:300])
    np.savez(files.labelled, x=rows[300:], y=(rows[300:] @ weight.T).argmax(axis=1))
    return files
