from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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
