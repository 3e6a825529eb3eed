"""A transformer teacher's own architecture, freshly initialised."""

import copy
from dataclasses import replace

from torch import nn

from potstill.spec import Effort, SameStudent
from potstill_engine.pretrained.text import TextModel
from potstill_engine.recipe import Recipe
from potstill_engine.students.base import Brief
from potstill_engine.students.transformer import TransformerStudent, head_settings
from potstill_engine.teachers.text import TextTeacher

# It must learn the words too, which a pretrained transformer knows already.
_LONGER = 3


class SameText(TransformerStudent):
    def __init__(self, spec: SameStudent, brief: Brief) -> None:
        assert isinstance(brief.teacher, TextTeacher)
        whole = brief.teacher.loaded.model
        config, pooling = copy.deepcopy(whole.transformer.config), copy.deepcopy(whole.pooling)
        config.update(head_settings(brief.task) if pooling is None else {})
        for module in pooling.modules() if pooling else ():
            if isinstance(module, nn.Linear):
                module.reset_parameters()
        model = TextModel(type(whole.transformer)(config), pooling)
        super().__init__(brief, replace(brief.teacher.loaded, model=model))
        self.spec = spec

    def start(self, brief: Brief) -> None:
        """Random layers give a head nothing to fit."""

    def recipe(self, effort: Effort) -> Recipe:
        recipe = super().recipe(effort)
        return replace(recipe, steps=_LONGER * recipe.steps, starts_fitted=False)
