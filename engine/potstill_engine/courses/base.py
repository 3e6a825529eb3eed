from abc import ABC, abstractmethod
from pathlib import Path

from potstill.report import Report


class Course(ABC):
    """A job whose inputs have been read. The pipeline calls the rest in order."""

    @abstractmethod
    def label(self) -> None: ...

    @abstractmethod
    def train(self) -> None: ...

    @abstractmethod
    def evaluate(self, folder: Path) -> Report:
        """Write the student's files, and measure what was written."""

    def write_soft_labels(self, folder: Path) -> None:  # noqa: B027
        """Where the teacher gave one answer for each of the user's rows."""
