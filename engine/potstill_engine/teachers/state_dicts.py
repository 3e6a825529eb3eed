"""Finds the weights in a safetensors file, a saved state dict or a training checkpoint."""

import pickle
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from potstill.errors import InputError
from potstill.readers.formats import damaged, identify

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net")
# What `DataParallel` and `torch.compile` put into every name.
_WRAPPERS = ("module", "_orig_mod")
# Training scripts save such objects beside the weights. They load only as `_Ignored`.
_BYSTANDERS = ("argparse.", "datetime.", "numpy.", "pathlib.")


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    ordered: bool
    """Whether they are in the order that the model defined them. Safetensors sorts by name."""


class _Ignored:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def read(path: Path) -> Weights:
    kind = identify(path)
    if kind == "old_torch":
        raise InputError(
            "unsafe_teacher",
            "This has the format of PyTorch before 1.6, which cannot be read without the risk of "
            "running code. If you trust it, load it on your own machine and `torch.save` it again.",
        )
    ordered = kind == "torch"
    tensors = _find(_unpickle(path)) if ordered else _read_safetensors(path)
    return Weights({_unwrapped(name): tensor for name, tensor in tensors.items()}, ordered)


def runs_code() -> InputError:
    return InputError(
        "unsafe_teacher",
        "This is a pickled model (a whole module, TorchScript, .pt2 or joblib), and loading it "
        "could run code. If it is yours, run `potstill convert MODEL -o teacher.onnx` on your own "
        "machine and send that, or save `model.state_dict()`.",
    )


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise damaged("safetensors file", error) from error


def _unpickle(path: Path) -> Any:
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        ignored: list[Any] = [
            (type("Ignored", (_Ignored,), {}), name)
            for name in named
            if name.startswith(_BYSTANDERS)
        ]
        with torch.serialization.safe_globals(ignored), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise runs_code() from None  # Torch's own message suggests turning the protection off.
    except Exception as error:
        raise damaged("PyTorch file", type(error).__name__) from error


def _find(saved: Any) -> Mapping[str, Tensor]:
    if _is_state_dict(saved):
        return dict(saved)
    entries = saved.items() if isinstance(saved, Mapping) else ()
    found = {key: value for key, value in entries if _is_state_dict(value)}
    keys = [key for key in _USUAL_KEYS if key in found][:1] or list(found)
    if len(keys) == 1:
        return dict(found[keys[0]])
    held = f"several state dicts ({', '.join(map(str, keys))})" if keys else "no state dict"
    raise InputError(
        "unsupported_teacher",
        f"The file holds {held}. Save one with `torch.save(model.state_dict(), path)`.",
    )


def _is_state_dict(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and len(value) > 0
        and all(isinstance(name, str) and isinstance(item, Tensor) for name, item in value.items())
    )


def _unwrapped(name: str) -> str:
    while (first := name.partition(".")[0]) in _WRAPPERS and name.count(".") > 1:
        name = name.removeprefix(f"{first}.")
    return name
