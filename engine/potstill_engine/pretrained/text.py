"""Transformers for text: sequence classifiers and sentence encoders."""

from dataclasses import dataclass
from typing import Any

import transformers
from tokenizers import normalizers
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from potstill.inputs import TextInput
from potstill.limits import Limits
from potstill_engine.pretrained import hugging_face, pooling, tokenizers
from potstill_engine.pretrained.folders import Folder

# ALBERT's layers share their weights, and ModernBERT's head may read every token.
_NEEDS_EVERY_TOKEN = ("albert", "modernbert")
_WIDENING = ("intermediate.dense", "ffn.lin1")


class TextModel(nn.Module):
    """A transformer that answers with one tensor: its logits, or with `pooling` an embedding."""

    def __init__(self, transformer: Any, pooling: pooling.Pooling | None = None) -> None:
        super().__init__()
        self.transformer: Any = transformer
        self.pooling = pooling

    def forward(self, **inputs: Tensor) -> Tensor:
        outputs: Tensor = self.transformer(**inputs)[0]
        return outputs if self.pooling is None else self.pooling(outputs, inputs["attention_mask"])

    def trim(self) -> RemovableHandle | None:
        """A classifier reads only the first token, so the last feed-forward may skip the others."""
        if self.pooling is not None or self.transformer.config.model_type in _NEEDS_EVERY_TOKEN:
            return None
        *_, last = (name for name, _ in self.named_modules() if name.endswith(_WIDENING))
        return self.get_submodule(last).register_forward_pre_hook(lambda _, given: given[0][:, :1])


@dataclass(frozen=True)
class Loaded:
    model: TextModel
    tokenizer: Any
    """As transformers has it, to be saved with a student."""
    input: TextInput
    prompt: str = ""
    """What the model's own library puts before every text."""


def classifier(folder: Folder, limits: Limits, head: dict[str, Any] | None = None) -> Loaded:
    """With the settings of a new `head`, any model of a known type will do."""
    config = hugging_face.read_config(folder, hugging_face.TEXT_TYPES)
    config.update(head or {})
    tokenizer = tokenizers.read(folder, config)
    auto_class = transformers.AutoModelForSequenceClassification
    model = hugging_face.build(auto_class, config, folder.weights(), limits, whole=head is None)
    return Loaded(TextModel(model), tokenizer, tokenizers.describe(tokenizer, config))


def encoder(folder: Folder, limits: Limits) -> Loaded:
    """Without the files of sentence-transformers, the embedding is the mean of the tokens."""
    prompts = folder.json("config_sentence_transformers.json")
    prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
    pool = pooling.Pooling(["mean"], [])
    if folder.has(pooling.MODULES):
        folder, pool = pooling.read(folder)
    config = hugging_face.read_config(folder, hugging_face.TEXT_TYPES)
    tokenizer = tokenizers.read(folder, config)
    model = hugging_face.build(transformers.AutoModel, config, folder.weights(), limits, whole=True)
    settings = folder.json("sentence_bert_config.json")
    model_input = tokenizers.describe(tokenizer, config, settings.get("max_seq_length"))
    if settings.get("do_lower_case"):
        steps = filter(None, [normalizers.Lowercase(), model_input.tokenizer.normalizer])
        model_input.tokenizer.normalizer = normalizers.Sequence(list(steps))
    return Loaded(TextModel(model, pool), tokenizer, model_input, str(prompt))
