"""The one training loop."""

import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from math import inf, isfinite
from typing import Any

import numpy as np
import torch
from torch import Tensor

from potstill import protocol
from potstill.errors import InputError
from potstill_engine import devices
from potstill_engine.checkpoints import Checkpoints
from potstill_engine.job import Job
from potstill_engine.passes import Passes
from potstill_engine.seeds import seed_torch
from potstill_engine.steps import Stepper
from potstill_engine.trials import Trial

_VALIDATIONS = 20
_STEPS_BETWEEN_VALIDATIONS = (50, 2000)
_PATIENCE = 0.2
_HOPE = 2
# After each divergence the rate is cut by this much, up to the last.
_BACK_OFF = (1, 0.2, 0.04, 0.008)


@dataclass
class Progress:
    """Where a trial stands. A checkpoint holds this and the loop's tensors."""

    threads: int
    step: int = 0
    best_step: int = 0
    best_loss: float = inf
    divergences: int = 0
    seconds: float = 0
    resumed_from_step: int = 0
    fidelity: float = 0
    """At the best step, as the judge estimates it."""
    margin: float = 0
    gave_up: bool = False
    finished: bool = False
    curve: list[dict[str, Any]] = field(default_factory=list)


class Loop:
    def __init__(self, job: Job, trial: Trial, checkpoints: Checkpoints) -> None:
        self._job = job
        self._trial = trial
        self._checkpoints = checkpoints
        self._learner = trial.learner.to(job.order.device)
        self._passes = Passes(self._learner, job.micro_batches, bf16=trial.recipe.bf16)
        self._stepper = Stepper(job, trial, self._passes)
        self._best = {name: t.clone() for name, t in self._learner.state().items()}
        self._progress = Progress(threads=job.order.threads if trial.recipe.parallel else 1)

    def run(self, *, seconds: float = inf, floor: float | None = None) -> Progress:
        """Train the trial's student, and leave it with the weights that validated best.

        It stops after `seconds`, or once there is no hope of a fidelity of `floor`.
        """
        self._resume()
        if not self._progress.finished:
            self._train(seconds, floor)
        if not isfinite(self._progress.best_loss):
            raise _diverged()
        self._progress.finished = True
        kept = {n: t for n, t in self._tensors().items() if n.startswith(("best/", "tallies/"))}
        self._checkpoints.replace(self._trial.key, asdict(self._progress), kept)
        _copy(self._best, into=self._learner.state())
        self._learner.eval()
        return self._progress

    def _train(self, allowed: float, floor: float | None) -> None:
        progress, recipe = self._progress, self._trial.recipe
        torch.set_num_threads(progress.threads)
        # A row costs a third as much to validate as to train on, so this keeps it to a tenth.
        affordable = 3 * len(self._trial.source.validation_rows) // recipe.batch_size
        wanted = np.clip(recipe.steps // _VALIDATIONS, *_STEPS_BETWEEN_VALIDATIONS)
        every = max(affordable, int(wanted))
        started = time.monotonic() - progress.seconds
        allowed = max(allowed, 1e-9)
        self._learner.train()
        if recipe.starts_fitted and not progress.step:
            self._validate()
        while progress.step < recipe.steps and progress.seconds < allowed and not progress.gave_up:
            batch = self._trial.source.batch(progress.step, recipe.batch_size)
            rate = recipe.rate_at(progress.step) * _BACK_OFF[progress.divergences]
            self._stepper.step(batch, progress.step, rate)
            progress.step += 1
            progress.seconds = time.monotonic() - started
            # Counted from the end, so the first could come too soon to show anything.
            is_due = (recipe.steps - progress.step) % every == 0 and 5 * progress.step >= min(
                every, recipe.steps
            )
            if is_due or progress.seconds >= allowed:
                self._validate()
                progress.gave_up = floor is not None and _hopeless(progress, recipe.steps, floor)
            if self._checkpoints.due():
                tensors = self._tensors() | devices.random_states(self._job.order.device)
                self._checkpoints.save(self._trial.key, asdict(progress), tensors)
            self._job.advance(max(progress.step / recipe.steps, progress.seconds / allowed))
        torch.set_num_threads(self._job.order.threads)

    @torch.no_grad()
    def _validate(self) -> None:
        trial, progress = self._trial, self._progress
        self._learner.eval()
        totals: defaultdict[str, float] = defaultdict(float)
        answers = []
        for given, rows in trial.source.validation(4 * trial.recipe.batch_size):
            batch = self._learner.prepare(given)
            figures, answered = self._learner.check(batch, *self._passes.outputs(batch.inputs))
            self._job.advance(progress.step / max(1, trial.recipe.steps))
            for name, figure in figures.items():
                totals[f"validation_{name}"] += float(figure) * rows
            answers.append(answered[:rows].cpu().numpy())
        self._learner.train()
        means = {name: total / sum(map(len, answers)) for name, total in totals.items()}
        loss = means["validation_loss"]
        train_loss = self._stepper.recent_loss() if progress.step else loss
        if not isfinite(sum(means.values()) + train_loss):
            self._back_off()
            return
        estimate = trial.judge.estimate(trial.source.validation_rows, np.concatenate(answers))
        if loss <= progress.best_loss:
            progress.best_loss, progress.best_step = loss, progress.step
            progress.fidelity, progress.margin = estimate.fidelity, estimate.margin
            _copy(self._learner.state(), into=self._best)
        point = protocol.Measured(
            trial=trial.number,
            step=progress.step,
            epoch=progress.step * trial.recipe.batch_size / len(trial.source),
            values={
                "train_loss": train_loss,
                **means,
                "validation_fidelity": estimate.fidelity,
            },
        )
        self._job.host.tell(point)
        progress.curve.append(point.model_dump(include={"step", "epoch", "values"}))

    def _back_off(self) -> None:
        """Go back to the best weights so far, and carry on from there more gently."""
        progress = self._progress
        progress.divergences += 1
        if progress.divergences == len(_BACK_OFF):
            raise _diverged()
        _copy(self._best, into=self._learner.state())
        self._stepper = Stepper(self._job, self._trial, self._passes)
        progress.step = progress.best_step
        progress.curve = [point for point in progress.curve if point["step"] <= progress.step]

    def _tensors(self) -> dict[str, Tensor]:
        parts = {
            "learner": self._learner.state(),
            "best": self._best,
            "tallies": self._learner.tallies,
            "stepper": self._stepper.state(),
        }
        return {f"{part}/{name}": t for part, named in parts.items() for name, t in named.items()}

    def _resume(self) -> None:
        seed_torch("training", self._job.spec.training.seed)
        saved = self._checkpoints.load(self._trial.key)
        if saved is None:
            return
        notes, tensors = saved
        self._progress = Progress(**notes | {"resumed_from_step": notes["step"]})
        _copy(tensors, into={name: t for name, t in self._tensors().items() if name in tensors})
        devices.restore_random(tensors, self._job.order.device)


def _hopeless(progress: Progress, steps: int, floor: float) -> bool:
    """The error may still fall severalfold while the rate is high, and less as that decays."""
    done = progress.step / steps
    reach = (1 - floor + progress.margin) * (1 + _HOPE * (1 - done))
    return _PATIENCE <= done < 1 and 1 - progress.fidelity > reach


@torch.no_grad()
def _copy(tensors: dict[str, Tensor], *, into: dict[str, Tensor]) -> None:
    for name, target in into.items():
        target.copy_(tensors[name])


def _diverged() -> InputError:
    return InputError(
        "diverged",
        "The loss kept becoming NaN or infinite. Lower `training.learning_rate`, and look for "
        "extreme values in the rows.",
        "training.learning_rate",
    )
