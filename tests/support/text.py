"""Tiny transformers with random weights, saved as their libraries save them."""

import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import safetensors.torch
import torch
import transformers

WORDS = [f"{first}{second}" for first in "bcdfghk" for second in ("a", "e", "i", "o", "u")]
SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
LABELS = ["sad", "calm", "glad"]
MAX_TOKENS = 24


def sentences(count=200, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(2, 12))) for _ in range(count)]


def tokenizer(words=WORDS):
    vocabulary = {token: index for index, token in enumerate([*SPECIAL, "a", *words])}
    return transformers.BertTokenizer(vocab=vocabulary, model_max_length=MAX_TOKENS)


def config(kind="bert", layers=2, width=32, **settings):
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 2 * width}
    return transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(WORDS) + len(SPECIAL) + 1,
        max_position_embeddings=MAX_TOKENS + 2,
        pad_token_id=1,
        **{"initializer_range": 0.15} | sizes | settings,
    )


def classifier(kind="bert", labels=LABELS, **settings):
    """Untrained, but with every class about as common as the others on `sentences`."""
    torch.manual_seed(0)
    named = config(kind, id2label=dict(enumerate(labels)), **settings)
    model = transformers.AutoModelForSequenceClassification.from_config(named).eval()
    usual = torch.from_numpy(outputs(model.requires_grad_(False), sentences()))
    head = getattr(model.classifier, "out_proj", model.classifier)
    head.weight *= (3 / usual.std(dim=0))[:, None]
    head.bias.sub_(usual.mean(dim=0)).mul_(3 / usual.std(dim=0))
    return model


def encoder():
    torch.manual_seed(0)
    return transformers.AutoModel.from_config(config()).eval().requires_grad_(False)


def outputs(model, texts, others=None, using=None):
    """The model's first output, as transformers itself gives it."""
    inputs = (using or tokenizer())(
        texts, others, padding=True, truncation=True, return_tensors="pt"
    )
    if getattr(model.config, "type_vocab_size", 0) < 2:
        inputs.pop("token_type_ids", None)
    with torch.no_grad():
        return model(**inputs)[0].numpy()


def folder_of(parent, model, using=None):
    folder = Path(mkdtemp(dir=parent), "model")
    model.save_pretrained(folder)
    (using or tokenizer()).save_pretrained(folder)
    return folder


def add_sentence_modules(folder, mode="mean_tokens", dense=None, normalize=True):
    steps = [("Transformer", ""), ("Pooling", "1_Pooling")]
    write_json(folder / "1_Pooling/config.json", {f"pooling_mode_{mode}": True})
    if dense is not None:
        steps.append(("Dense", "2_Dense"))
        activation = {"activation_function": "torch.nn.modules.activation.Tanh"}
        write_json(folder / "2_Dense/config.json", activation)
        safetensors.torch.save_file(
            dense.state_dict(prefix="linear."), folder / "2_Dense/model.safetensors"
        )
    steps += [("Normalize", "3_Normalize")] * normalize
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": at} for kind, at in steps]
    write_json(folder / "modules.json", listed)
    return folder


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def zipped(folder):
    """With a wrapping folder, as people zip one."""
    return Path(shutil.make_archive(folder.parent / "model", "zip", folder.parent, folder.name))


def saved(parent, model, using=None):
    return zipped(folder_of(parent, model, using))


def file_of(parent, name, content):
    path = Path(mkdtemp(dir=parent), name)
    path.write_text(content if isinstance(content, str) else "\n".join(content) + "\n")
    return path
