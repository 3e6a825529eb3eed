"""Furlanello et al. 2018, "Born-Again Neural Networks", section 3.1."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from potstill.spec import BornAgainMethod
from potstill_engine.learner import Batch, Learner, Plain
from potstill_engine.methods.base import Maker, Setting
from potstill_engine.methods.usual import OnUsualLoss
from potstill_engine.students import Brief, Student


class BornAgain(OnUsualLoss):
    def __init__(self, spec: BornAgainMethod, setting: Setting) -> None:
        super().__init__(spec, setting)
        self.rounds = spec.generations

    def learners(self, make: Maker, brief: Brief) -> Iterator[Learner[Student]]:
        learner: Learner[Student] = Plain(make(0), self.loss)
        yield learner
        for generation in range(1, self.rounds):
            parent = learner.student.to(brief.job.order.device).eval()
            yield (learner := _Heir(make(generation), self, parent))


class _Heir(Learner[Student]):
    """Learns from the generation before, in place of the first teacher."""

    def __init__(self, student: Student, method: BornAgain, parent: Student) -> None:
        super().__init__(student)
        self._method = method
        self._answer = parent.__call__  # Not the module, which would then train too.

    @torch.no_grad()
    def prepare(self, batch: Batch) -> Batch:
        return replace(batch, soft_labels=self._answer(batch.inputs))

    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor:
        return self._method.loss(outputs[0], batch)
