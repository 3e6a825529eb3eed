"""Saves a live model of transformers, sentence-transformers or timm as its library's folder."""

import copy
from pathlib import Path
from typing import Any

import torch

from potstill.convert import check
from potstill.errors import InputError


def save(model: Any, folder: Path, tokenizer: Any, *, takes_files: bool) -> bool:
    """Returns whether it is such a model. One of timm counts only if it `takes_files`."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "sentence_transformers" in libraries:
        model.save(str(folder), create_model_card=False)
    elif "transformers" in libraries:
        if not isinstance(model, torch.nn.Module):  # A pipeline.
            model, tokenizer = model.model, tokenizer or model.tokenizer or model.image_processor
        _transformers(model, folder, tokenizer or _own_tokenizer(model))
    elif takes_files and hasattr(model, "pretrained_cfg"):
        _timm(model, folder)
    else:
        return False
    return True


def _transformers(model: Any, folder: Path, tokenizer: Any) -> None:
    """The service knows only the library's own classes, so the check loads one of those."""
    stock: Any = next(
        kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers.")
    )
    if stock is not type(model):
        message = f"It is your own kind of {stock.__name__}, and the service runs no uploaded code."
        raise InputError(
            "unsupported_teacher", f"{message} Load its weights into a class of transformers."
        )
    with check.refusing("The model could not be saved and loaded again"):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        if model.main_input_name == "pixel_values":
            pixels = torch.randint(256, (1, model.config.num_channels, 64, 64), dtype=torch.uint8)
            inputs = tokenizer(pixels, return_tensors="pt", input_data_format="channels_first")
        else:
            inputs = {"input_ids": torch.arange(3, 11)[None] % model.config.vocab_size}
        _compare(
            model, stock.from_pretrained(folder, dtype=model.dtype), inputs[model.main_input_name]
        )


def _timm(model: Any, folder: Path) -> None:
    import timm.models

    with check.refusing("The model could not be saved and loaded again"):
        timm.models._hub.save_for_hf(model, str(folder), safe_serialization=True)
        pixels = torch.rand(1, *model.pretrained_cfg["input_size"])
        _compare(model, timm.create_model(f"local-dir:{folder}", pretrained=True), pixels)


def _own_tokenizer(model: Any) -> Any:
    import transformers

    takes_images = model.main_input_name == "pixel_values"
    auto_class: Any = (
        transformers.AutoImageProcessor if takes_images else transformers.AutoTokenizer
    )
    advice = "Pass it, or the image processor, as `tokenizer`."
    with check.refusing("The model's tokenizer is not on this machine", advice):
        if not model.name_or_path:
            raise ValueError("the model was not loaded by name")
        return auto_class.from_pretrained(model.name_or_path, local_files_only=True)


@torch.no_grad()
def _compare(original: Any, reloaded: Any, inputs: torch.Tensor) -> None:
    """Hooks, patches and adapters change a model's answers, and are not saved with it."""
    first, second = (
        model.cpu().float().eval()(inputs) for model in (copy.deepcopy(original), reloaded)
    )
    ours, theirs = (x if isinstance(x, torch.Tensor) else x[0] for x in (first, second))
    if not torch.allclose(ours, theirs, rtol=1e-3, atol=1e-3 * float(ours.abs().max())):
        raise InputError(
            "conversion_mismatch",
            "Once saved and loaded, the model answers differently. Merge any adapters into its "
            "weights, and remove any hooks.",
        )
