"""What students built on a transformer share."""

import json
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from potstill.manifest import WEIGHTS
from potstill.spec import Effort
from potstill_engine import layers
from potstill_engine.pretrained.text import Loaded
from potstill_engine.recipe import Recipe
from potstill_engine.students import heads, tokens, traced
from potstill_engine.students.base import Brief, Exported
from potstill_engine.tasks import Task

_EPOCHS = {"quick": 1, "standard": 1.5, "thorough": 2}
_LEAST_STEPS = {"quick": 50, "standard": 300, "thorough": 1000}
_BATCH_ROWS = 64
# The head that fits best leans on faint features, which the first steps of training upset.
_RIDGES = (10,)
_EXAMPLE = torch.tensor([[5, 6, 7, 8, 9], [5, 6, 7, -1, -1], [5, 6, -1, -1, -1]])


def head_settings(task: Task) -> dict[str, Any]:
    """What a config must say for `from_pretrained` to rebuild the student's head."""
    names = task.class_names or [f"value_{index}" for index in range(task.width)]
    return {
        "id2label": dict(enumerate(names)),
        "label2id": {name: index for index, name in enumerate(names)},
        "problem_type": "single_label_classification" if task.class_names else "regression",
    }


class TransformerStudent(tokens.TokenStudent):
    rate_by_width = 0.1

    def __init__(self, brief: Brief, loaded: Loaded) -> None:
        super().__init__(brief, loaded.input)
        self._tokenizer = loaded.tokenizer
        self.model = loaded.model.requires_grad_(True)
        self._heads: list[nn.Linear] = []  # In a list, so that it is not a submodule twice.
        if self.model.pooling is None:
            width = brief.task.width
            self._heads = [heads.replace_last_linear(self.model, width, lambda: self(_EXAMPLE))]
        self._trimming = self.model.trim()

    def start(self, brief: Brief) -> None:
        for head in self._heads:
            heads.fit(self, head, brief, _BATCH_ROWS, _RIDGES)

    def train(self, mode: bool = True) -> TransformerStudent:
        """Never with dropout: matching a teacher on varied rows regularises enough."""
        return super().train(False)

    def forward(self, packed: Tensor) -> Tensor:
        outputs: Tensor = self.model(**self._inputs(packed))
        return outputs

    def named_layers(self) -> dict[str, nn.Module]:
        if self._trimming:  # Whoever reads a layer needs all of its tokens.
            self._trimming.remove()
        return layers.named(self.model)

    def recipe(self, effort: Effort) -> Recipe:
        material = self.brief.material
        rows = len(material.split.train) + len(material.synthetic)
        return Recipe(
            steps=max(_LEAST_STEPS[effort], ceil(_EPOCHS[effort] * rows / _BATCH_ROWS)),
            batch_size=_BATCH_ROWS,
            learning_rate=min(2e-3, self.rate_by_width / self.model.transformer.config.hidden_size),
            bf16=True,
            clip=1,
            starts_fitted=True,
        )

    def export(self) -> Exported:
        transformer, pooling = self.model.transformer, self.model.pooling
        example = self._inputs(_EXAMPLE)
        onnx = traced.to_onnx(self.model, example, self.brief.task.output_name, ["batch", "tokens"])
        weights = {name: tensor.clone() for name, tensor in transformer.state_dict().items()}
        architecture = {**self.spec.model_dump(exclude_none=True, exclude={"file"})}
        architecture["model_type"] = transformer.config.model_type
        if pooling is not None:
            weights |= pooling.state_dict(prefix="pooling.")
            architecture |= pooling.describe()
        return Exported(
            onnx, weights, architecture, self.input, self._library_files() | self.files()
        )

    def _inputs(self, packed: Tensor) -> dict[str, Tensor]:
        named = tokens.unpacked(packed, self.input.pad_id)
        return {name: named[name] for name in self.input.inputs}

    def _library_files(self) -> dict[str, bytes]:
        """With these, the bundle's folder loads with `from_pretrained`."""
        transformer = self.model.transformer
        transformer.config.architectures = [type(transformer).__name__]
        config = json.loads(transformer.config.to_json_string()) | {"transformers_weights": WEIGHTS}
        self._tokenizer.model_max_length = self.input.max_tokens
        with TemporaryDirectory() as folder:
            self._tokenizer.save_pretrained(folder)
            settings = Path(folder, "tokenizer_config.json").read_bytes()
        return {
            "config.json": json.dumps(config, indent=2).encode(),
            "tokenizer_config.json": settings,
        }
