from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from potstill.readers.data_file import Array, Chunk, DataFile


class ModelInput(BaseModel, ABC):
    """What a model takes. Rows are one array, whose first axis counts them."""

    def load(self, folder: Path) -> None:
        """Read whatever else it needs from a student's folder."""

    @abstractmethod
    def read(self, file: DataFile) -> Iterator[Chunk]:
        """A user's file as checked rows."""

    @abstractmethod
    def take(self, rows: Any) -> Array:
        """Check and convert what is already in memory."""

    @abstractmethod
    def feed(self, rows: Array) -> dict[str, Array]:
        """Rows as the model's named inputs."""

    def batch_rows(self) -> int:
        return 1024

    def feeds(self, rows: Array, scale: int = 1) -> Iterator[tuple[Array, dict[str, Array]]]:
        """`feed` in batches `scale` times a CPU's best size, each with the indices of its rows."""
        size = scale * self.batch_rows()
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield np.arange(start, start + len(batch)), self.feed(batch)

    def run(self, model: Callable[[dict[str, Array]], Array], rows: Array, scale: int = 1) -> Array:
        """The outputs of `model`, which takes one feed at a time, in the order of `rows`."""
        answers = ((at, model(feed)) for at, feed in self.feeds(rows, scale))
        order, outputs = zip(*answers, strict=True)
        ordered: Array = np.concatenate(outputs)[np.argsort(np.concatenate(order), kind="stable")]
        return ordered
