"""What sentence-transformers does after the transformer. Its files are read as data."""

from typing import Any

import torch
from torch import Tensor, nn

from potstill.errors import InputError
from potstill_engine import perceptron
from potstill_engine.pretrained.folders import CONFIG, Folder, refusing

MODULES = "modules.json"
# By the name of the flag that older files use, in the order in which they are joined.
_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
}
_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class Normalize(nn.Module):
    def forward(self, embeddings: Tensor) -> Tensor:
        return nn.functional.normalize(embeddings.float(), dim=1)


class Pooling(nn.Module):
    def __init__(self, modes: list[str], after: list[nn.Module]) -> None:
        super().__init__()
        self.modes = modes
        self.after = nn.Sequential(*after)

    def forward(self, tokens: Tensor, attention_mask: Tensor) -> Tensor:
        pooled = [_pool(mode, tokens, attention_mask[..., None] > 0) for mode in self.modes]
        embeddings: Tensor = self.after(torch.cat(pooled, dim=1))
        return embeddings

    def describe(self) -> dict[str, Any]:
        return {"pooling": self.modes, "then": [type(layer).__name__ for layer in self.after]}


def read(folder: Folder) -> tuple[Folder, Pooling]:
    """The folder of the transformer, and all that follows it."""
    with refusing(f"read {MODULES}"):
        listed = folder.json(MODULES, list)
        steps = [(str(m["type"]).rpartition(".")[2], folder.inside(m["path"])) for m in listed]
        kinds = [kind for kind, _ in steps]
        if kinds[:2] != ["Transformer", "Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}:
            raise InputError(
                "unsupported_model",
                f"The model's modules are {', '.join(kinds)}. Only Transformer and Pooling, "
                "and then Dense and Normalize, can be copied.",
            )
        after = [layer for kind, at in steps[2:] for layer in _layers(kind, at)]
        return steps[0][1], Pooling(_modes(steps[1][1].json(CONFIG)), after)


def _modes(config: dict[str, Any]) -> list[str]:
    flagged = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True]
    named = config.get("pooling_mode") or [
        *(mode for flag, mode in _MODES.items() if flag in flagged),
        *({"weightedmean_tokens", "lasttoken"} & set(flagged)),
    ]
    modes = [named] if isinstance(named, str) else list(named)
    if not modes or set(modes) - set(_MODES.values()) or config.get("include_prompt") is False:
        raise ValueError(f"its pooling, {modes}, is not mean, max or CLS over every token")
    return modes


def _layers(kind: str, folder: Folder) -> list[nn.Module]:
    if kind == "Normalize":
        return [Normalize()]
    weights = folder.weights()
    activation = str(folder.json(CONFIG).get("activation_function", "Tanh")).rpartition(".")[2]
    linear = perceptron.linear(weights["linear.weight"], weights.get("linear.bias"))
    return [linear, _ACTIVATIONS[activation]()]


def _pool(mode: str, tokens: Tensor, real: Tensor) -> Tensor:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.masked_fill(~real, -1e9).amax(dim=1)
    counts = real.sum(dim=1).clamp(min=1).to(tokens.dtype)
    return (tokens * real).sum(dim=1) / (counts if mode == "mean" else counts.sqrt())
