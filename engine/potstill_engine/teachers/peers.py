"""Stands where the teacher would, in a job that has none."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill_engine import teacherless
from potstill_engine.job import Job
from potstill_engine.tasks.classes import named_by
from potstill_engine.teachers.base import Teacher

# Default students are sized as for a teacher with this many parameters.
_USUAL_PARAMETERS = {"array": 1_000_000, "table": 1_000_000, "image": 1_600_000, "text": 6_000_000}


class Peers(Teacher):
    """Has no opinion until the peers are trained, and then gives their mean probabilities."""

    task = "classification"
    outputs_logits = True
    class_names: list[str]

    def __init__(self, job: Job) -> None:
        self.input = teacherless.describe(job)
        self.parameters = _USUAL_PARAMETERS[self.input.kind]
        self._peers: Sequence[Callable[[Array], Array]] = ()

    def name_classes(self, labels: Array | None) -> None:
        assert labels is not None
        self.class_names = named_by(labels)
        if not 2 <= len(self.class_names) <= len(labels) // 2:
            raise InputError(
                "wrong_class_count",
                f"The {len(labels):,} labels name {len(self.class_names):,} classes. `mutual` "
                "needs at least two, each with several rows, and does not do regression.",
                "label",
            )

    def take_over(self, peers: Sequence[Callable[[Array], Array]], parameters_each: int) -> None:
        self._peers = peers
        self.parameters = len(peers) * parameters_each
        self.bytes = 4 * self.parameters

    def run(self, rows: Array) -> Array:
        if not self._peers:
            return np.zeros((len(rows), len(self.class_names)), np.float32)
        logits = torch.from_numpy(np.stack([peer(rows) for peer in self._peers]))
        return np.asarray(logits.log_softmax(dim=2).logsumexp(dim=0).log_softmax(dim=1))

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        return "torch", self.run
