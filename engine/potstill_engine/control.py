"""The same student trained on the user's labels alone, to show what the teacher added."""

from dataclasses import replace

from potstill.spec import LabelsOnlyMethod
from potstill_engine import methods
from potstill_engine.product import OnnxProduct
from potstill_engine.search import Outcome, Searcher
from potstill_engine.trials import Trial
from potstill_engine.workshop import RowWorkshop


def train(
    workshop: RowWorkshop,
    searcher: Searcher[OnnxProduct],
    chosen: Outcome[OnnxProduct],
    setting: methods.Setting,
) -> Trial:
    """With the choice of checkpoint that the student had, and as many of its steps as help."""
    method = methods.build(LabelsOnlyMethod(), setting)
    (trial,) = workshop.trials(replace(chosen.candidate, method=method), len(searcher.records))
    as_long = replace(trial.recipe, steps=chosen.trial.recipe.steps)
    trial = replace(trial, recipe=method.adjusted(as_long, len(trial.source)))
    searcher.teach(trial)
    return trial
