"""A model's tokenizer, loaded from a copy that holds only known files and settings."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers
from tokenizers import Tokenizer

from potstill.errors import InputError
from potstill.inputs import TextInput
from potstill.inputs.text import TOKENIZER
from potstill_engine.pretrained.folders import Folder, refusing

CHAT_TEMPLATE = "chat_template.jinja"
_VOCABULARIES = (
    TOKENIZER,
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spiece.model",
    "spm.model",
    "tokenizer.model",
)
_COMPANIONS = ("merges.txt", "added_tokens.json")
_SETTINGS = {
    "add_prefix_space",
    "added_tokens_decoder",
    "add_bos_token",
    "do_lower_case",
    "keep_accents",
    "model_max_length",
    "split_by_punct",
    "strip_accents",
    "tokenize_chinese_chars",
    "truncation_side",
    *(f"{role}_token" for role in ("bos", "cls", "eos", "mask", "pad", "sep", "unk")),
}
# These count positions from after the padding token's id.
_OFFSET_POSITIONS = ("camembert", "mpnet", "roberta", "xlm-roberta")


def read(folder: Folder, config: Any) -> Any:
    if not any(map(folder.has, _VOCABULARIES)):
        message = "The folder has no tokenizer. Add it with `tokenizer.save_pretrained(folder)`."
        raise InputError("missing_tokenizer", message)
    saved = folder.json("special_tokens_map.json") | folder.json("tokenizer_config.json")
    settings = {key: value for key, value in saved.items() if key in _SETTINGS}
    for key, value in settings.items():
        if key.endswith("_token") and isinstance(value, dict):
            settings[key] = value.get("content")
    if str(saved.get("tokenizer_class")).isalnum() and "tokenizer_class" in saved:
        settings["tokenizer_class"] = saved["tokenizer_class"]
    with TemporaryDirectory() as copy, refusing("load the tokenizer"):
        for name in filter(folder.has, (*_VOCABULARIES, *_COMPANIONS)):
            shutil.copyfile(folder.path / name, Path(copy, name))
        Path(copy, "tokenizer_config.json").write_text(json.dumps(settings))
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            copy, config=config, local_files_only=True, trust_remote_code=False
        )
    if len(tokenizer) > config.vocab_size:
        message = (
            f"The tokenizer has {len(tokenizer):,} tokens and the model {config.vocab_size:,}."
        )
        raise InputError("wrong_tokenizer", f"{message} Save the one that it was trained with.")
    return tokenizer


def chat_template(folder: Folder) -> str | None:
    """Jinja, which transformers renders in a sandbox."""
    if folder.has(CHAT_TEMPLATE):
        return (folder.path / CHAT_TEMPLATE).read_text("utf-8")
    saved = folder.json("tokenizer_config.json").get("chat_template")
    if isinstance(saved, list):
        saved = next(each["template"] for each in saved if each["name"] == "default")
    return saved if isinstance(saved, str) else None


def describe(tokenizer: Any, config: Any, max_tokens: int | None = None) -> TextInput:
    """What the model takes."""
    pad_id = tokenizer.pad_token_id or 0
    positions = config.max_position_embeddings - 2 * (config.model_type in _OFFSET_POSITIONS)
    has_types = getattr(config, "type_vocab_size", 0) > 1
    with_types = has_types and "token_type_ids" in tokenizer.model_input_names
    model_input = TextInput(
        inputs=["input_ids", "attention_mask", *["token_type_ids"] * with_types],
        max_tokens=int(min(max_tokens or tokenizer.model_max_length, positions)),
        pad_id=pad_id,
    )
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.enable_truncation(model_input.max_tokens, direction=tokenizer.truncation_side)
    model_input.use(backend)
    return model_input
