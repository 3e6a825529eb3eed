"""Builds a transformers model from a config and weights that the library itself never opens.

`trust_remote_code=False` is not enough: keys of `config.json` have run code and read other files.
So only plain values of the settings that a known model type declares are passed on.
"""

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from potstill.errors import InputError
from potstill.limits import Limits
from potstill_engine.pretrained.folders import CONFIG, Folder, refusing

TEXT_TYPES = (
    "albert",
    "bert",
    "camembert",
    "deberta-v2",
    "distilbert",
    "electra",
    "modernbert",
    "mpnet",
    "roberta",
    "xlm-roberta",
)
IMAGE_TYPES = ("convnext", "convnextv2", "deit", "mobilenet_v2", "regnet", "resnet", "swin", "vit")
CAUSAL_TYPES = (
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
)

_LAYER = re.compile(r"(?:(?<=\blayer\.)|(?<=\blayers\.)|(?<=\bh\.))\d+")
# Settings that older files hold under names which the config classes still translate.
_EARLIER_NAMES = {
    "global_attn_every_n_layers",
    "global_rope_theta",
    "local_rope_theta",
    "partial_rotary_factor",
    "rope_scaling",
    "rope_theta",
    "rotary_emb_base",
    "rotary_pct",
}
# Masks and frequencies that older files hold, and that models now work out themselves.
_DERIVED = (".attn.bias", ".attention.bias", ".masked_bias", ".inv_freq")
_NOT_ABOUT_THE_MODEL = {"architectures", "dtype", "model_type", "return_dict"}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def read_config(folder: Folder, types: Collection[str]) -> Any:
    saved = folder.json(CONFIG)
    if not isinstance(kind := saved.get("model_type"), str) or kind not in types:
        raise InputError(
            "unsupported_model",
            f"The model type {kind!r} is not one of: {', '.join(types)}. Export the model to ONNX.",
        )
    if saved.get("auto_map") or saved.get("quantization_config"):
        message = "The model needs its own code or is quantised. Send a plain, unquantised model."
        raise InputError("unsupported_model", message)
    config_class = transformers.CONFIG_MAPPING[kind]
    known = {*config_class().to_dict(), *_EARLIER_NAMES} - _NOT_ABOUT_THE_MODEL
    settings = {
        key: value
        for key, value in saved.items()
        if key in known and not key.startswith(("_", "output_att", "output_hid")) and _plain(value)
    }
    with refusing(f"read {CONFIG}"):
        return config_class(**settings)


def build(
    auto_class: Any, config: Any, weights: Mapping[str, Tensor], limits: Limits, *, whole: bool
) -> Any:
    """The model, in float32. Unless it must be `whole`, a head without weights starts fresh."""
    model_class = auto_class._model_mapping[type(config)]
    if isinstance(model_class, tuple):
        model_class = model_class[0]
    with refusing("build the model"):
        if getattr(config, "num_hidden_layers", 0) > max(len(weights), 48):
            raise ValueError(f"{CONFIG} names more layers than there are weights")
        with torch.device("meta"):
            count = model_class(config).num_parameters()
        limits.enforce("max_parameters", count, "It has {} parameters")
        model, found = model_class.from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            attn_implementation="sdpa" if model_class._supports_sdpa else "eager",
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    missing = sorted({*found["missing_keys"], *(key[0] for key in found["mismatched_keys"])})
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    optional_pooler = not whole or model.base_model is model
    needed = [
        name
        for name in missing
        if (whole or name.startswith(body)) and not (optional_pooler and "pooler." in name)
    ]
    needed += sorted(
        name
        for name in found["unexpected_keys"]
        if whole and _LAYER.search(name) and not name.endswith(_DERIVED)
    )
    if needed:
        raise InputError(
            "missing_weights",
            f"The weights do not fit {CONFIG}: {len(needed)} are missing, left over or of "
            f"another shape, such as {needed[0]}. Save the whole model with `save_pretrained`.",
        )
    return model.eval()


def with_layers(transformer: Any, kept: Sequence[int], settings: dict[str, Any]) -> Any:
    """A copy with only these layers. Weights that `settings` give another shape start fresh."""
    config = copy.deepcopy(transformer.config)
    config.num_hidden_layers = len(kept)
    for name in ("layer_types", "no_rope_layers"):
        if each := getattr(config, name, None):
            setattr(config, name, [each[number] for number in kept])
    config.update(settings)
    model, theirs = type(transformer)(config), transformer.state_dict()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            source = theirs.get(_LAYER.sub(lambda n: str(kept[int(n[0])]), name, count=1))
            if source is not None and source.shape == tensor.shape:
                tensor.copy_(source)
    return model


def class_names(config: Any) -> list[str] | None:
    names = [str(config.id2label.get(index, index)) for index in range(config.num_labels)]
    return distinct(names) if len(names) > 1 else None


def distinct(names: list[str]) -> list[str]:
    """ImageNet has two classes called crane. Later ones get their index."""
    first = {name: index for index, name in reversed(list(enumerate(names)))}
    return [n if first[n] == index else f"{n} ({index})" for index, n in enumerate(names)]


def _plain(value: Any, depth: int = 2) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_plain(item, depth - 1) for item in items)
    return True
