"""Loads a saved model with no protection at all. Only `potstill convert` may use this."""

import runpy
import sys
import warnings
from pathlib import Path
from typing import Any

import joblib

from potstill.convert.check import refusing
from potstill.errors import InputError
from potstill.readers.formats import identify

_ADVICE = (
    "Run this where the model's own code and libraries can be imported. If a script defined its "
    "class, name that script with `--code`."
)


def load(path: Path, code: Path | None = None) -> Any:
    """`code` is a script whose classes the model was pickled with."""
    kind = identify(path)
    if kind not in ("pickle", "torch", "old_torch", "torch_code", "torch_script", "other"):
        message = "This is not a pickled model. If it holds weights, send it as it is."
        raise InputError("unsupported_teacher", message)
    if kind == "other" and path.suffix.lower() == ".onnx":
        raise InputError("unsupported_teacher", "This is already ONNX. Send it as it is.")
    if kind == "torch_script":
        return _load_script(path)
    # Pickles name classes by module, and a console script's path lacks the current folder.
    sys.path[:0] = [str(folder) for folder in (code and code.parent, Path.cwd()) if folder]
    if code:
        with refusing(f"{code} could not be run"):
            defined = runpy.run_path(str(code))
        public = {name: value for name, value in defined.items() if not name.startswith("__")}
        vars(sys.modules["__main__"]).update(public)
    with refusing("The model could not be loaded", _ADVICE):
        if kind in ("torch", "old_torch", "torch_code"):
            return _load_torch(path, is_program=kind == "torch_code")
        return joblib.load(path)  # A compressed joblib file has no signature of its own.


def _load_torch(path: Path, *, is_program: bool) -> Any:
    import torch

    if not is_program:
        return torch.load(path, map_location="cpu", weights_only=False)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        return torch.export.load(file)


def _load_script(path: Path) -> Any:
    import torch

    advice = "Run `potstill convert` where the PyTorch that saved it is installed, up to 2.15."
    with refusing(f"PyTorch {torch.__version__} cannot load this TorchScript", advice):
        return getattr(torch.jit, "load")(path, map_location="cpu")  # noqa: B009
