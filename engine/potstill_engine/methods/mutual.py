"""Zhang et al. 2018, "Deep Mutual Learning", equation 10.

The paper updates the peers in turn. Here they step together, on the same forward pass.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

import torch
from torch import Tensor, nn

from potstill.spec import MutualMethod
from potstill_engine.learner import Batch, Learner
from potstill_engine.methods.base import Maker, Setting
from potstill_engine.methods.kd import soft_loss
from potstill_engine.methods.labels_only import LabelsOnly
from potstill_engine.students import Brief, Student


def mimicry_loss(logits: Sequence[Tensor]) -> Tensor:
    """The sum over peers of each one's mean KL from the others, who get no gradient from it."""
    losses = [soft_loss(own, other.detach(), 1) for own, other in permutations(logits, 2)]
    return torch.stack(losses).sum() / (len(logits) - 1)


class Mutual(LabelsOnly):
    def __init__(self, spec: MutualMethod, setting: Setting) -> None:
        super().__init__(spec, setting)
        self._peers = spec.peers

    def learners(self, make: Maker, brief: Brief) -> Iterator[Learner[Student]]:
        yield Cohort([make(number) for number in range(self._peers)], self)


class Cohort(Learner[Student]):
    """The first peer is the student."""

    def __init__(self, peers: list[Student], method: Mutual) -> None:
        super().__init__(peers[0])
        self.others = nn.ModuleList(peers[1:])
        self.peers = peers
        self._method = method

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(peer(inputs) for peer in self.peers)

    def loss(self, batch: Batch, *outputs: Tensor) -> Tensor:
        supervised = torch.stack([self._method.loss(each, batch) for each in outputs]).sum()
        return supervised + mimicry_loss(outputs)

    def check(self, batch: Batch, *outputs: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        figures = {"loss": self._method.loss(outputs[0], batch), "mimicry": mimicry_loss(outputs)}
        return figures, outputs[0]
