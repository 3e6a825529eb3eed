"""Writes a student's outputs as they come, so that a file of any size fits."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from potstill.readers.data_file import Array, Chunk


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_npy(path: Path, outputs: Iterable[Chunk], labels: list[str] | None) -> int:
    rows = 0
    with path.open("wb") as file:
        for piece in (chunk.rows for chunk in outputs):
            # NumPy pads the header so that the row count can grow in place.
            rows += len(piece)
            header = np.lib.format.header_data_from_array_1_0(piece)
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, piece.shape[1])})
            file.seek(0, os.SEEK_END)
            file.write(piece.tobytes())
    return rows


def _write_csv(path: Path, outputs: Iterable[Chunk], labels: list[str] | None) -> int:
    rows = 0
    names = np.array([_as_text(label) for label in labels or []])
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        for chunk in outputs:
            columns = _classes(chunk.rows, names) if labels else _values(chunk.rows)
            if chunk.names:
                columns = {"file": map(_as_text, chunk.names)} | columns
            if not rows:
                writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=True))
            rows += len(chunk.rows)
    return rows


def _classes(logits: Array, names: Array) -> dict[str, Iterable[object]]:
    confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    return {"label": names[logits.argmax(axis=1)], "confidence": confidence.round(6)}


def _values(values: Array) -> dict[str, Iterable[object]]:
    if values.shape[1] == 1:
        return {"value": values[:, 0]}
    return {f"value_{index}": column for index, column in enumerate(values.T)}


def _as_text(label: str) -> str:
    """A spreadsheet would run a label that starts like a formula. A signed number is harmless."""
    formula = re.match(r"\s*[=+@-]", label) and not re.fullmatch(r"[+-][\d.]+", label)
    return f"'{label}" if formula else label


WRITERS = {".npy": _write_npy, ".csv": _write_csv}
