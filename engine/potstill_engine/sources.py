"""Where the training loop gets its batches."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import torch

from potstill.readers.data_file import Array
from potstill_engine.material import Material
from potstill_engine.methods import Batch
from potstill_engine.rows import pieces
from potstill_engine.seeds import stream
from potstill_engine.students import Student

_VALIDATION_BATCH_ROWS = 1024


class CachedSource:
    """Rows with the soft labels that the teacher gave them. A batch depends only on its step."""

    def __init__(
        self, material: Material, student: Student, *, use_labels: bool, seed: int, device: str
    ) -> None:
        self._material = material
        self._student = student
        self._device = device
        split = material.split
        self._rows = _Shuffled(np.r_[split.train, material.synthetic], "order", seed)
        labelled = material.labelled(split.train if use_labels else split.train[:0])
        self._labelled = _Shuffled(labelled, "labelled order", seed)
        self._validation = np.r_[split.validation, material.synthetic_validation]
        self._validation_labelled = material.labelled(split.validation)[: 256 * use_labels]

    def __len__(self) -> int:
        """Rows in an epoch."""
        return len(self._rows.indices)

    @property
    def labelled_rows(self) -> int:
        return len(self._labelled.indices)

    def batch(self, step: int, size: int) -> Batch:
        # Labelled rows are drawn apart, so that a few among very many count in every step.
        labelled = self._labelled.draw(step, min(self.labelled_rows, ceil(size / 4)))
        return self._gather(self._rows.draw(step, size), labelled)

    def validation(self) -> Iterator[tuple[Batch, int]]:
        """Batches of rows that are never trained on, each with how many rows lead it unlabelled."""
        for indices in pieces(self._validation, _VALIDATION_BATCH_ROWS):
            yield self._gather(indices, self._validation_labelled), len(indices)

    def _gather(self, indices: Array, labelled: Array) -> Batch:
        material, labels = self._material, None
        if len(labelled) and material.labels is not None:
            indices = np.concatenate([indices, labelled])
            labels = torch.from_numpy(material.labels[labelled]).to(self._device)
        return Batch(
            self._student.encode(material.rows[indices]).to(self._device),
            torch.from_numpy(material.soft_labels[indices]).to(self._device),
            labels,
        )


class _Shuffled:
    """An endless run of epochs over `indices`, each in its own order."""

    def __init__(self, indices: Array, purpose: str, seed: int) -> None:
        self.indices = indices
        self._stream = (purpose, seed)
        self._epoch, self._order = -1, indices

    def draw(self, step: int, size: int) -> Array:
        if not size:
            return self.indices[:0]
        epoch, start = divmod(step * size, len(self.indices))
        drawn = self._of(epoch)[start : start + size]
        if len(drawn) < size:
            return np.concatenate([drawn, self._of(epoch + 1)[: size - len(drawn)]])
        return drawn

    def _of(self, epoch: int) -> Array:
        if epoch != self._epoch:
            self._epoch, self._order = epoch, stream(*self._stream, epoch).permutation(self.indices)
        return self._order
