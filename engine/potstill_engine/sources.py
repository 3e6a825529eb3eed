"""Where the training loop gets its batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch

from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.learner import Batch
from potstill_engine.rows import pieces
from potstill_engine.seeds import stream
from potstill_engine.students import Encoded

# Rows are sorted by length within this many batches: little padding, and still well mixed.
_BATCHES_SORTED_TOGETHER = 64


@dataclass(frozen=True)
class Labels:
    """The user's own, for a method that mixes them in."""

    values: Array
    train: Array
    validation: Array


class Source:
    """Rows with the soft labels that the teacher gave them. A batch depends only on its step."""

    def __init__(
        self,
        inputs: Encoded,
        soft_labels: devices.Supply,
        parts: tuple[Array, Array],
        labels: Labels | None,
        *,
        seed: int,
        device: str,
    ) -> None:
        """`parts` are the rows for training and for validation."""
        train, self.validation_rows = parts
        self._device = device
        self._seed = seed
        self._inputs = inputs.on(device)
        self._soft_labels = soft_labels
        self._labels = labels or Labels(train[:0], train[:0], train[:0])
        self._rows = _Shuffled(train, "order", seed, inputs)
        self._labelled = _Shuffled(self._labels.train, "labelled order", seed, inputs)
        if (lengths := inputs.lengths(self.validation_rows)) is not None:
            self.validation_rows = self.validation_rows[np.argsort(lengths, kind="stable")]

    def __len__(self) -> int:
        """Rows in an epoch."""
        return len(self._rows.indices)

    @property
    def labelled_rows(self) -> int:
        return len(self._labelled.indices)

    def batch(self, step: int, size: int) -> Batch:
        # Labelled rows are drawn apart, so that a few among very many count in every step.
        labelled = self._labelled.draw(step, min(self.labelled_rows, ceil(size / 4)))
        return self._gather(self._rows.draw(step, size), labelled, (self._seed + 1 << 30) + step)

    def validation(self, size: int) -> Iterator[tuple[Batch, int]]:
        """Batches of rows that are never trained on, each with how many rows lead it unlabelled."""
        for indices in pieces(self.validation_rows, size):
            yield (
                self._gather(indices, self._labels.validation[: size // 4], int(indices[0])),
                len(indices),
            )

    def _gather(self, indices: Array, labelled: Array, seed: int) -> Batch:
        labels = None
        if len(labelled):
            indices = np.concatenate([indices, labelled])
            labels = devices.send(torch.from_numpy(self._labels.values[labelled]), self._device)
        return Batch(self._inputs(indices), self._soft_labels(indices), labels, indices, seed)


class _Shuffled:
    """An endless run of epochs over `indices`, each in its own order."""

    def __init__(self, indices: Array, purpose: str, seed: int, inputs: Encoded) -> None:
        self.indices = indices
        self._stream = (purpose, seed)
        self._lengths = inputs.lengths
        self._epoch, self._order = -1, indices

    def draw(self, step: int, size: int) -> Array:
        """An epoch is whole batches. The few rows left over differ from one to the next."""
        if not size:
            return self.indices[:0]
        epoch, batch = divmod(step, len(self.indices) // size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._batches(size, stream(*self._stream, epoch))
        drawn: Array = self._order[batch]
        return drawn

    def _batches(self, size: int, random: np.random.Generator) -> Array:
        order = random.permutation(self.indices)[: len(self.indices) // size * size]
        if (lengths := self._lengths(order)) is None:
            return order.reshape(-1, size)
        groups = np.arange(len(order)) // (size * _BATCHES_SORTED_TOGETHER)
        return random.permutation(order[np.lexsort((lengths, groups))].reshape(-1, size))
