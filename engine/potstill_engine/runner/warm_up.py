"""Pays, once, the costs that the first job in a process would pay."""

import gc
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import safetensors.torch
import torch

from potstill_engine import standalone

_HEAVY_MODULES = (
    "potstill_engine.pretrained.transformers_images",
    "potstill_engine.students.pretrained_image",
    "potstill_engine.students.shallow",
    "transformers.models.bert.modeling_bert",
    "transformers.models.auto.tokenization_auto",
    "torch.onnx._internal.exporter._compat",
)


def run(*, preload: bool = False) -> None:
    """`preload` spends some seconds now that every job on text or images would spend otherwise."""
    torch.set_num_threads(1)
    for module in _HEAVY_MODULES if preload else ():
        import_module(module)
    # A backward pass starts the CUDA driver where there is one, and that does not survive a fork.
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        _tiny_job()
    threads = len(list(Path("/proc/self/task").glob("*")))
    if threads > 1:
        raise RuntimeError(f"The template has {threads} threads, so its children could hang.")
    gc.freeze()  # Otherwise a child's first collection would copy every page that it shares.


def _tiny_job() -> None:
    with TemporaryDirectory(prefix="potstill-") as name:
        folder = Path(name)
        files = {"teacher": folder / "teacher", "transfer_set": folder / "rows.npy"}
        safetensors.torch.save_file(torch.nn.Linear(4, 3).state_dict(), files["teacher"])
        np.save(files["transfer_set"], np.random.default_rng(0).random((32, 4)))
        spec = {
            "teacher": {"architecture": {"name": "mlp", "activation": "relu"}},
            "training": {"epochs": 1, "synthetic_rows": 32},
        }
        standalone.distill(folder / "job", files, spec)
