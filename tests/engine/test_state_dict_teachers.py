"""Teachers that arrive as weights alone."""

import argparse
import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from potstill.spec import Activation
from potstill_engine import perceptron
from potstill_engine.onnx_graph import Graph
from tests.support import models

MODEL = models.mlp((models.WIDTH, 16, 16, 16, models.CLASSES))
WEIGHTS = MODEL.state_dict()
TEACHER = {"architecture": models.RELU}
ACTIVATIONS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
}


class LeavesAMark:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def saved(content, **options):
    torch.save(content, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def prefixed(prefix):
    return {prefix + name: tensor for name, tensor in WEIGHTS.items()}


def named(*names):
    layers = (layer for layer in MODEL if isinstance(layer, nn.Linear))
    return nn.Sequential(OrderedDict(zip(names, layers, strict=True))).state_dict()


def checkpoint():
    return {
        "epoch": 3,
        "model_state_dict": WEIGHTS,
        "ema": {name: -tensor for name, tensor in WEIGHTS.items()},
        "optimizer": torch.optim.Adam(MODEL.parameters()).state_dict(),
        "best": np.float64(0.97),
        "history": np.arange(3.0),
        "args": argparse.Namespace(rate=0.1, output=Path("runs")),
    }


FORMS = {
    "torch.save": lambda: WEIGHTS,
    "safetensors": lambda: safetensors.torch.save(WEIGHTS),
    "zipped": lambda: zipped("run/model.safetensors", safetensors.torch.save(WEIGHTS)),
    "training checkpoint": checkpoint,
    "unusual key": lambda: {"classifier": WEIGHTS, "step": 1},
    "DataParallel": lambda: prefixed("module."),
    "compiled DataParallel": lambda: {"state_dict": prefixed("_orig_mod.module.")},
    "parameters": lambda: dict(MODEL.named_parameters()),
    "float64": lambda: {name: tensor.double() for name, tensor in WEIGHTS.items()},
    "numbers past 9": lambda: safetensors.torch.save(named("fc8", "fc9", "fc10", "fc11")),
    "names out of order": lambda: safetensors.torch.save(named("stem", "fc1", "fc2", "head")),
    "order only as saved": lambda: named("stem", "second", "last_but_one", "head"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_weights_gives_the_same_teacher(tmp_path, form):
    done = models.distill(tmp_path, FORMS[form](), teacher=TEACHER)
    np.testing.assert_allclose(done.soft_labels(), models.outputs(MODEL, models.rows()), atol=1e-4)
    assert done.report.teacher.parameters == sum(p.numel() for p in MODEL.parameters())


@pytest.mark.parametrize("activation", get_args(Activation))
def test_every_activation_matches_torch_also_as_onnx(tmp_path, activation):
    model = models.mlp(activation=ACTIVATIONS[activation])
    graph = Graph()
    last = perceptron.write(graph, model, graph.input("x", "float32", [models.WIDTH]))
    for done in (
        models.distill(tmp_path, graph.finish(last, "y", models.CLASSES)),
        models.distill(
            tmp_path,
            model.state_dict(),
            teacher={"architecture": {"name": "mlp", "activation": activation}},
        ),
    ):
        expected = models.outputs(model, models.rows())
        np.testing.assert_allclose(done.soft_labels(), expected, atol=1e-3)


def test_columns_give_the_order_of_a_tables_features(tmp_path):
    lines = ["f,e,d,c,b,a", *(",".join(map(str, row[::-1])) for row in models.rows())]
    teacher = TEACHER | {"columns": list("abcdef")}
    done = models.distill(tmp_path, WEIGHTS, "\n".join(lines).encode(), teacher=teacher)
    np.testing.assert_allclose(done.soft_labels(), models.outputs(MODEL, models.rows()), atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_layers_without_a_bias(tmp_path, dtype):
    weight = MODEL[0].weight.to(dtype)
    done = models.distill(tmp_path, {"weight": weight}, teacher=TEACHER)
    expected = models.rows() @ weight.float().numpy().T
    np.testing.assert_allclose(done.soft_labels(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("weights", "reason"),
    [
        (nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4)).state_dict(), "1.weight"),
        (nn.Conv2d(1, 2, 3).state_dict(), "(2, 1, 3, 3)"),
        (nn.Sequential(nn.Linear(6, 4), nn.Linear(5, 3)).state_dict(), "do not form a chain"),
        (safetensors.torch.save(named("stem", "one", "other", "head")), "several orders"),
        ({"weight": torch.ones(0, 6)}, "(0, 6)"),
        ({"weight": torch.ones(3, 6).to_sparse()}, "weight"),
        ({"weight": torch.ones(3, 6, device="meta")}, "weight"),
    ],
    ids=["batch norm", "convolution", "no chain", "ambiguous order", "empty", "sparse", "meta"],
)
def test_weights_of_anything_else_are_refused(tmp_path, weights, reason):
    error = models.refusal(tmp_path, weights, teacher=TEACHER)
    assert (error.code, error.param) == ("wrong_architecture", "teacher.architecture")
    assert reason in error.message and "ONNX" in error.message


def test_the_architecture_and_its_activation_are_never_guessed(tmp_path):
    error = models.refusal(tmp_path, WEIGHTS)
    assert (error.code, error.param) == ("missing_architecture", "teacher.architecture")
    assert '"activation"' in error.message
    error = models.refusal(tmp_path, WEIGHTS, teacher={"architecture": {"name": "mlp"}})
    assert error.param == "teacher.architecture.activation"


@pytest.mark.parametrize(
    ("content", "reason"),
    [({"actor": WEIGHTS, "critic": WEIGHTS}, "actor, critic"), (torch.ones(3), "no state dict")],
    ids=["two", "none"],
)
def test_a_file_must_hold_one_state_dict(tmp_path, content, reason):
    error = models.refusal(tmp_path, content, teacher=TEACHER)
    assert error.code == "unsupported_teacher"
    assert reason in error.message and "torch.save(model.state_dict()" in error.message


@pytest.mark.parametrize(
    "write",
    [
        pickle.dumps,
        saved,
        lambda mark: saved({"state_dict": WEIGHTS, "extra": mark}),
        lambda mark: zipped("model.pt", saved(mark)),
        lambda mark: saved(MODEL),
    ],
    ids=["pickle", "torch.save", "beside weights", "zipped", "whole module"],
)
def test_a_pickle_is_refused_without_running_it(tmp_path, write):
    error = models.refusal(tmp_path, write(LeavesAMark(tmp_path / "ran")), teacher=TEACHER)
    assert not (tmp_path / "ran").exists()
    assert (error.code, error.param) == ("unsafe_teacher", "teacher")
    assert "`potstill convert" in error.message
    assert "weights_only" not in error.message


def test_the_format_before_zip_is_refused_without_running_it(tmp_path):
    old = saved(LeavesAMark(tmp_path / "ran"), _use_new_zipfile_serialization=False)
    error = models.refusal(tmp_path, old, teacher=TEACHER)
    assert not (tmp_path / "ran").exists()
    assert error.code == "unsafe_teacher" and "before 1.6" in error.message


@pytest.mark.parametrize("form", ["torch.save", "safetensors", "zipped"])
@pytest.mark.parametrize("keep", [400, -50])
def test_truncated_weights_are_called_so(tmp_path, form, keep):
    whole = models.save(tmp_path, "whole", FORMS[form]()).read_bytes()
    error = models.refusal(tmp_path, whole[:keep], teacher=TEACHER)
    assert (error.code, error.param) == ("unreadable_file", "teacher")
    assert "truncated" in error.message
