"""One step of training: gradients, clipping, decay and the update. It never waits for a GPU."""

from functools import partial

import torch
from torch import Tensor

from potstill_engine.job import Job
from potstill_engine.learner import Batch
from potstill_engine.optimiser import Optimiser
from potstill_engine.passes import Passes
from potstill_engine.trials import Trial


class Stepper:
    def __init__(self, job: Job, trial: Trial, passes: Passes) -> None:
        self._trial = trial
        self._passes = passes
        parameters, device = trial.learner.parameters(), job.order.device
        self._optimiser = Optimiser(parameters, precondition=trial.recipe.precondition)
        self._losses = torch.zeros(2, device=device)  # Their sum, and how many there are.

    def recent_loss(self) -> float:
        """The mean since it was last asked for."""
        mean = float(self._losses[0] / self._losses[1])
        self._losses.zero_()
        return mean

    def state(self) -> dict[str, Tensor]:
        return self._optimiser.state() | {"losses": self._losses}

    def step(self, batch: Batch, number: int, rate: float) -> None:
        parameters, recipe = self._optimiser.parameters, self._trial.recipe
        learner = self._trial.learner
        batch = learner.prepare(batch)
        loss_of = partial(learner.loss, batch)
        loss, gradients = self._passes.gradients(batch.inputs, loss_of, parameters)
        if recipe.clip:
            length = torch.nn.utils.get_total_norm(gradients)
            torch._foreach_mul_(gradients, (recipe.clip / length).clamp(max=1))
        if recipe.weight_decay:
            matrices = [parameter.data for parameter in parameters if parameter.ndim > 1]
            torch._foreach_mul_(matrices, 1 - rate * recipe.weight_decay)
        self._optimiser.step(gradients, number, rate)
        self._losses[0].add_(loss.detach())
        self._losses[1].add_(1)
