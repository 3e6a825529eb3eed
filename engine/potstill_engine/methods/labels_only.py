"""The control: the labelled rows alone, with the same care as any other method gets."""

from dataclasses import replace
from math import ceil

from torch import Tensor

from potstill.errors import InputError
from potstill.spec import LabelsOnlyMethod, LogitsMethod, MutualMethod
from potstill_engine.learner import Batch
from potstill_engine.methods.base import Method, Setting
from potstill_engine.methods.kd import soft_loss
from potstill_engine.methods.logits import Logits
from potstill_engine.recipe import Recipe

_EPOCHS, _LEAST_STEPS = 30, 300
# Preconditioned steps learn so few rows by heart. Plain ones with weight decay generalise.
_FEW_ROWS, _DECAY = 1_000, 0.5


class LabelsOnly(Method):
    """Cross-entropy with smoothed labels, less its least value; or least squares."""

    taught = False

    def __init__(self, spec: LabelsOnlyMethod | MutualMethod, setting: Setting) -> None:
        if not setting.has_labels:
            message = f"`{spec.name}` trains on labels, and no training row has one."
            raise InputError("no_labels", f"{message} Set `transfer_set.label`.", "method.name")
        self.spec = spec
        self._squares = None if setting.task.class_names else Logits(LogitsMethod(), setting)

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        if self._squares:
            return self._squares.loss(outputs, batch)
        return soft_loss(outputs, batch.soft_labels, 1)

    def adjusted(self, recipe: Recipe, rows: int) -> Recipe:
        enough = max(_LEAST_STEPS, _EPOCHS * ceil(rows / recipe.batch_size))
        recipe = replace(recipe, steps=min(recipe.steps, enough))
        if recipe.precondition and rows < _FEW_ROWS:
            return replace(recipe, precondition=False, weight_decay=_DECAY)
        return recipe
