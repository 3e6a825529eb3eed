"""Rows kept on disk, so that memory does not grow with the data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from potstill.readers.data_file import Array


class Rows:
    """An array in a file that grows by appending. Indexing it gives a copy in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0
        self._like: Array = np.empty(0)
        self._mapped: Array | None = None
        path.write_bytes(b"")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, indices: Array) -> Array:
        if self._mapped is None:
            shape = (self._count, *self._like.shape[1:])
            self._mapped = np.asarray(np.memmap(self._path, self._like.dtype, "r", shape=shape))
        return self._mapped.take(indices, axis=0)

    @property
    def row_bytes(self) -> int:
        return self._path.stat().st_size // self._count

    def append(self, rows: Array) -> Array:
        """Add rows, and return their indices."""
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(rows).data)
        self._like, self._mapped = rows[:0].copy(), None
        self._count += len(rows)
        return np.arange(self._count - len(rows), self._count)


def fingerprints(rows: Array) -> Array:
    """A 64-bit hash of each row's content."""
    flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
    return np.fromiter((xxh3_64_intdigest(row.data) for row in flat), np.uint64, len(rows))


def pieces(indices: Array, size: int) -> Iterator[Array]:
    return (indices[start : start + size] for start in range(0, len(indices), size))
