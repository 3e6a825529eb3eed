"""Image classifiers from timm, torchvision and transformers, each with its own preprocessing."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import timm
import torch
import torchvision
from timm.data.imagenet_info import ImageNetInfo
from torch import Tensor, nn

from potstill.errors import InputError
from potstill.inputs import ImageInput
from potstill.inputs.pixels import PixelScaling
from potstill.limits import Limits
from potstill_engine.pretrained.folders import CONFIG, Folder, refusing
from potstill_engine.pretrained.image_model import ImageModel

_IMAGENET_CLASSES = 1000


def from_folder(folder: Folder, limits: Limits) -> ImageModel:
    config = folder.json(CONFIG)
    with refusing("read the model's settings"):
        if "architecture" in config:
            return _timm(str(config["architecture"]), folder.weights(), limits, config)
        from potstill_engine.pretrained import transformers_images

        return transformers_images.load(folder, limits)


def from_weights(architecture: str, weights: Mapping[str, Tensor], limits: Limits) -> ImageModel:
    library, _, name = architecture.partition(":")
    return _timm(name, weights, limits, {}) if library == "timm" else _vision(name, weights, limits)


def _timm(
    name: str, weights: Mapping[str, Tensor], limits: Limits, config: dict[str, Any]
) -> ImageModel:
    # Only a plain name: with a prefix, timm would fetch a model or read a folder.
    if ":" in name or not timm.is_model(name):
        raise InputError("unknown_architecture", f"timm has no model {name!r}.", "architecture")
    with refusing(f"look up {name}"):
        known = timm.get_pretrained_cfg(name, allow_unregistered=False)
    settings = (known.to_dict() if known else {}) | config.get("pretrained_cfg", config)
    stem = weights.get(f"{settings.get('first_conv')}.weight")
    channels = 3 if stem is None or stem.shape[1] != 1 else 1
    options = {key: config[key] for key in ("global_pool",) if isinstance(config.get(key), str)}
    make = partial(timm.create_model, name, in_chans=channels, **options)
    model, classes = _filled(make, weights, limits)
    height, width = settings["input_size"][1:]
    sides = int(height / settings["crop_pct"]), int(width / settings["crop_pct"])
    squashed = settings.get("crop_mode") == "squash" or height != width
    model_input = ImageInput(
        channels=1 if channels == 1 else 3,
        size=(height, width),
        resize=sides if squashed else sides[0],
        interpolation=settings["interpolation"],
        scaling=PixelScaling(mean=settings["mean"][:channels], std=settings["std"][:channels]),
    )
    names = config.get("label_names") or _imagenet_names(classes)
    described = {"name": f"timm:{name}", "in_chans": channels, **options}
    return ImageModel(
        model,
        model_input,
        names and list(map(str, names)),
        described,
        partial(make, num_classes=classes),
    )


def _vision(name: str, weights: Mapping[str, Tensor], limits: Limits) -> ImageModel:
    if name not in torchvision.models.list_models(torchvision.models):
        message = f"torchvision has no image classifier {name!r}."
        raise InputError("unknown_architecture", message, "architecture")
    options: dict[str, Any] = {}
    if name in ("googlenet", "inception_v3"):
        # As their published weights were trained. Otherwise they also start with a slow init.
        has_aux = any(key.lower().startswith("aux") for key in weights)
        options = {"aux_logits": has_aux, "transform_input": True, "init_weights": False}
    make = partial(torchvision.models.get_model, name, **options)
    model, classes = _filled(make, weights, limits)
    # Auxiliary heads would add outputs while it trains.
    fresh = partial(make, num_classes=classes, **({"aux_logits": False} if options else {}))
    usual = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    model_input = ImageInput(
        size=(usual.crop_size[0], usual.crop_size[0]),
        resize=usual.resize_size[0],
        interpolation=usual.interpolation.value,
        scaling=PixelScaling(mean=usual.mean, std=usual.std),
    )
    return ImageModel(
        model, model_input, _imagenet_names(classes), {"name": f"torchvision:{name}"}, fresh
    )


def _filled(
    make: Callable[..., nn.Module], weights: Mapping[str, Tensor], limits: Limits
) -> tuple[nn.Module, int]:
    """The model with these weights, and its number of classes, which their shapes give."""
    with refusing("build the model"):
        with torch.device("meta"):
            two, three = (make(num_classes=n).state_dict() for n in (2, 3))
        limits.enforce("max_parameters", sum(map(Tensor.numel, two.values())), "It has {} weights")
        head = next(name for name in reversed(two) if two[name].shape != three[name].shape)
        classes = len(weights.get(head, two[head]))
        with torch.device("meta"):
            expected = make(num_classes=classes).state_dict()
    expected = {n: t for n, t in expected.items() if n in weights or "num_batches" not in n}
    odd = sorted(expected.keys() ^ weights.keys())
    odd += [
        name for name in expected if name in weights and expected[name].shape != weights[name].shape
    ]
    if odd:
        raise InputError(
            "wrong_architecture",
            f"The weights are not this architecture's: {len(odd)} are missing, left over or of "
            f"another shape, such as {odd[0]}. Check its name, or export the model to ONNX.",
            "architecture",
        )
    model = make(num_classes=classes)
    model.load_state_dict(weights, strict=False)
    return model.eval(), classes


def _imagenet_names(classes: int) -> list[str] | None:
    """WordNet ids, as ImageNet's folders are named."""
    return ImageNetInfo().label_names() if classes == _IMAGENET_CLASSES else None
