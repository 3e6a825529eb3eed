"""Rows kept on disk, so that memory does not grow with the data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from potstill.readers.data_file import Array

_BETWEEN_TEXTS = b"\xff"  # UTF-8 never holds this byte.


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
        return self._map().take(indices, axis=0)

    def __setitem__(self, indices: Array, rows: Array) -> None:
        self._map()[indices] = rows

    @property
    def row_bytes(self) -> int:
        return max(1, self._path.stat().st_size // len(self))

    def append(self, rows: Array) -> None:
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(rows).reshape(-1).data)
        self._like, self._mapped = rows[:0].copy(), None
        self._count += len(rows)

    def _map(self) -> Array:
        if self._mapped is None:
            shape = (self._count, *self._like.shape[1:])
            if not self._path.stat().st_size:
                return np.empty(shape, self._like.dtype)
            self._mapped = np.asarray(np.memmap(self._path, self._like.dtype, "r+", shape=shape))
        return self._mapped


class Repeated(Rows):
    """Stands in for any number of rows, with a few."""

    def __init__(self, few: Array) -> None:
        self._few = few

    def __getitem__(self, indices: Array) -> Array:
        return self._few.take(indices, axis=0, mode="wrap")


class Ragged:
    """Rows of different lengths, such as texts or their tokens."""

    def __init__(self, path: Path) -> None:
        self._values = Rows(path)
        self._spans = Rows(path.with_name(f"{path.name}.spans"))

    def __len__(self) -> int:
        return len(self._spans)

    def append(self, values: Array, lengths: Array) -> None:
        starts = len(self._values) + np.cumsum(lengths) - lengths
        self._spans.append(np.c_[starts, lengths])
        self._values.append(values)

    @property
    def size(self) -> int:
        return len(self._values)

    def lengths(self, indices: Array) -> Array:
        return self._spans[indices][:, 1]

    def joined(self, indices: Array) -> tuple[Array, Array]:
        """The values of these rows, one row after another, and each row's length."""
        starts, lengths = self._spans[indices].T
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self._values[shifts + np.arange(len(shifts))], lengths


class TextRows(Rows):
    """Rows of one or two strings."""

    def __init__(self, path: Path) -> None:
        self._bytes = Ragged(path)

    def __len__(self) -> int:
        return len(self._bytes)

    def __getitem__(self, indices: Array) -> Array:
        values, lengths = self._bytes.joined(indices)
        joined, ends = values.tobytes(), np.cumsum(lengths).tolist()
        rows = (joined[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return np.array([[t.decode() for t in row.split(_BETWEEN_TEXTS)] for row in rows], object)

    @property
    def row_bytes(self) -> int:
        return max(1, self._bytes.size // len(self))

    def append(self, rows: Array) -> None:
        encoded = _encoded(rows)
        lengths = np.fromiter(map(len, encoded), np.int64, len(rows))
        self._bytes.append(np.frombuffer(b"".join(encoded), np.uint8), lengths)


def fingerprints(rows: Array) -> Array:
    """A 64-bit hash of each row's content."""
    if rows.dtype == object:
        return np.fromiter(map(xxh3_64_intdigest, _encoded(rows)), np.uint64, len(rows))
    # Adding zero makes −0.0 the same row as 0.0.
    flat = np.ascontiguousarray(rows + 0 if rows.dtype.kind == "f" else rows)
    return np.fromiter((xxh3_64_intdigest(row.ravel().data) for row in flat), np.uint64, len(rows))


def pieces(indices: Array, size: int) -> Iterator[Array]:
    return (indices[start : start + size] for start in range(0, len(indices), size))


def _encoded(rows: Array) -> list[bytes]:
    return [_BETWEEN_TEXTS.join(t.encode(errors="replace") for t in row) for row in rows.tolist()]
