"""The same student trained on the user's labels alone, to show what the teacher added."""

from dataclasses import replace
from math import ceil

import numpy as np
import torch

from potstill.evidence import Control
from potstill.readers.data_file import Array
from potstill.spec import KdMethod, LogitsMethod, StudentSpec
from potstill_engine import methods, trials
from potstill_engine.evaluate import Exam
from potstill_engine.material import Material
from potstill_engine.rows import Rows, pieces
from potstill_engine.search import Searcher
from potstill_engine.split import Split
from potstill_engine.students import Brief

# Fewer than this choose a checkpoint by luck, so the last one is as good.
_LEAST_VALIDATION_ROWS = 30
_EPOCHS, _LEAST_STEPS = 30, 300
# Preconditioned steps learn so few rows by heart. Plain ones with weight decay generalise.
_FEW_ROWS, _DECAY = 1_000, 0.5


def train(
    brief: Brief, spec: StudentSpec, chosen: trials.Trial, searcher: Searcher
) -> trials.Trial:
    """With the schedule and choice of checkpoint that the student itself had."""
    student = trials.build(brief, spec, chosen.training)
    task, material = brief.task, _from_labels(brief)
    loss = KdMethod(temperature=1) if task.class_names else LogitsMethod()
    method = methods.build(loss, methods.Setting(task, has_labels=False, default_temperature=1))
    untaught = replace(brief, material=material, labeller=None)
    trial = trials.set_up(untaught, len(searcher.records), student, method, chosen.training)
    enough = max(_LEAST_STEPS, _EPOCHS * ceil(len(trial.source) / trial.recipe.batch_size))
    recipe = replace(trial.recipe, steps=min(chosen.recipe.steps, enough))
    if recipe.precondition and len(trial.source) < _FEW_ROWS:
        recipe = replace(recipe, precondition=False, weight_decay=_DECAY)
    trial = replace(trial, recipe=recipe)
    searcher.teach(trial)
    return trial


@torch.no_grad()
def score(trial: trials.Trial, exam: Exam, teacher: Array) -> Control:
    student = trial.student.cpu()

    def run(rows: Array) -> Array:
        batches = pieces(rows, trial.recipe.batch_size)
        return torch.cat([student(student.encode(batch)) for batch in batches]).numpy()

    outputs = exam.outputs(run)
    figures = exam.quality(trial.task, outputs)
    return Control(
        labelled=len(trial.source),
        fidelity=trial.task.fidelity(outputs, teacher).value,
        accuracy=figures.get("accuracy"),
        r2=figures.get("r2"),
    )


def _from_labels(brief: Brief) -> Material:
    """Only the labelled rows, with their labels in place of the teacher's answers."""
    material = brief.material
    assert material.labels is not None
    targets = Rows(brief.job.subfolder("control") / "targets")
    for labels in pieces(material.labels, 4096):
        targets.append(brief.task.as_outputs(labels).astype(np.float32))
    train, validation = map(material.labelled, (material.split.train, material.split.validation))
    if len(validation) < _LEAST_VALIDATION_ROWS:
        validation = train[:256]
    none = train[:0]
    return Material(material.rows, targets, None, Split(train, validation, none), none, none)
