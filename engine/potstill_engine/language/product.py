"""A language model as it ships: a folder that `from_pretrained` loads."""

import copy
import json
import time
from pathlib import Path

import torch

from potstill.manifest import MODEL, WEIGHTS
from potstill_engine.language.model import LanguageModel
from potstill_engine.language.students import LanguageStudent
from potstill_engine.pretrained.folders import CONFIG
from potstill_engine.pretrained.text import TextModel
from potstill_engine.search import Product
from potstill_engine.students import traced

_TIMED_TOKENS = 8
ROW_TOKENS = 32
"""The length of the row on which a masked model is timed."""


class FolderProduct(Product):
    def __init__(self, student: LanguageStudent) -> None:
        self.student = student
        self.size = 4 * student.parameter_count()

    def latency_ms(self) -> float:
        return latency_ms(self.student.model)

    def write(self, folder: Path) -> None:
        model = self.student.model
        model.transformer.save_pretrained(folder, max_shard_size=1 << 50)
        (folder / "model.safetensors").rename(folder / WEIGHTS)
        config = json.loads((folder / CONFIG).read_bytes()) | {"transformers_weights": WEIGHTS}
        (folder / CONFIG).write_text(json.dumps(config, indent=2))
        model.tokeniser.library.save_pretrained(folder)
        if not model.tokeniser.causal:
            example = model.inputs(
                torch.tensor([[1, 2, 3, 4], [1, 2, 3, -1], [1, 2, -1, -1]])[..., None]
            )
            onnx = traced.to_onnx(
                TextModel(model.transformer), example, "logits", ["batch", "tokens"]
            )
            (folder / MODEL).write_bytes(onnx)


@torch.no_grad()
def latency_ms(model: LanguageModel) -> float:
    """On one CPU thread: to generate a token, or for a masked model to read a short row."""
    if model.transformer.device.type != "cpu":
        model = LanguageModel(copy.deepcopy(model.transformer).cpu(), model.tokeniser)
    causal, positions = model.tokeniser.causal, model.tokeniser.positions
    count = min(_TIMED_TOKENS, positions - 1) if causal else 1
    row = model.inputs(torch.ones(1, min(ROW_TOKENS, positions), 2, dtype=torch.long))
    threads, times = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for _ in range(2):
        started = time.perf_counter()
        model.generate([[1]], count, least=count) if causal else model.transformer(**row)
        times.append(time.perf_counter() - started)
    torch.set_num_threads(threads)
    return round(1000 * min(times) / count, 5)
