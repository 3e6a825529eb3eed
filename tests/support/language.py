"""Tiny language models with random weights, and tokenizers for `text.WORDS`."""

import json
import zipfile
from pathlib import Path
from tempfile import mkdtemp

import tokenizers
import torch
import transformers

from tests.support import text

POSITIONS = 48
TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system turns') }}"
    "{% endif %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def tokenizer(words=text.WORDS, template=None):
    """Its padding is its end of text, as GPT-2's users set it."""
    tokens = ["<end>", "<user>", "<assistant>", "?", *words]
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({t: n for n, t in enumerate(tokens)}, "?")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>", chat_template=template
    )


def causal(kind="llama", layers=2, vocabulary=40, seed=0, **settings):
    """With one more row of embeddings than the tokenizer has tokens."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": layers, "num_attention_heads": 2}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16}
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=vocabulary,
        max_position_embeddings=POSITIONS,
        bos_token_id=0,
        eos_token_id=0,
        pad_token_id=None,
        **{"initializer_range": 0.2} | sizes | settings,
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def masked(kind="bert"):
    torch.manual_seed(0)
    return transformers.AutoModelForMaskedLM.from_config(text.config(kind)).eval()


def json_lines(parent, records):
    return text.file_of(parent, "rows.jsonl", list(map(json.dumps, records)))


def unzipped(bundle):
    folder = Path(mkdtemp(dir=bundle.parent.parent))
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(folder)
    return folder
