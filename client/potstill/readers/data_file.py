"""A data file to read, and the pieces that it is read in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from potstill.limits import Limits
from potstill.spec import DataOptions

Array = NDArray[Any]


@dataclass(frozen=True)
class DataFile:
    path: Path
    scratch: Path
    """An existing folder, for what must be unpacked first."""
    options: DataOptions = field(default_factory=DataOptions)
    limits: Limits = field(default_factory=Limits)
    filename: str = ""
    """The user's own name for it."""
    threads: int = 1


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, with their labels as the file holds them."""

    rows: Array
    labels: Array | None = None
    names: list[str] | None = None
    """The file that each row came from, where rows are files."""
    unreadable: tuple[str, ...] = ()
    """The files among these that gave no row."""
