"""Measures the exported student against its teacher, on rows that training never saw."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from potstill.readers.data_file import Array
from potstill_engine.datasets import DataSet
from potstill_engine.labelling import Labeller
from potstill_engine.material import has_label
from potstill_engine.rows import pieces
from potstill_engine.tasks import Task

Run = Callable[[Array], Any]

# Latency is the median of as many runs as fit in this time, within these bounds.
_LATENCY_SECONDS = 0.01
_LATENCY_RUNS = (7, 200)
_BATCH_ROWS = (4, 256)


class Answers(NamedTuple):
    student: Array
    teacher: Array


@dataclass(frozen=True)
class Exam:
    """The rows that the report is measured on."""

    data: DataSet
    indices: Array
    labels: Array | None
    """One for each row of `data`."""
    shard_rows: int

    @property
    def known_labels(self) -> Array:
        labels = np.empty(0) if self.labels is None else self.labels[self.indices]
        known: Array = labels[has_label(labels)]
        return known

    def outputs(self, run: Run) -> Array:
        parts = pieces(self.indices, self.shard_rows)
        return np.concatenate([run(self.data.rows[indices]) for indices in parts])

    def soft_labels(self, labeller: Labeller) -> Array:
        parts, data = pieces(self.indices, self.shard_rows), self.data
        return np.concatenate([labeller.label_real(data.role, data.rows[at], at) for at in parts])

    def quality(self, task: Task, outputs: Array, among: Array | bool = True) -> dict[str, float]:
        """How good `outputs` are on the rows that have a label."""
        if self.labels is None:
            return {}
        labels = self.labels[self.indices]
        known = has_label(labels) & among
        return task.quality(outputs[known], labels[known]) if known.any() else {}


def speed(run: Run, rows: Array) -> dict[str, float]:
    """A model's speed, as fields of its figures in the report."""
    latency = latency_ms(run, rows)
    size = int(np.clip(_LATENCY_SECONDS * 1000 / latency, *_BATCH_ROWS))
    batch = rows[np.arange(size) % len(rows)]
    seconds = _times(lambda _: run(batch), least=1 if latency > 5 else 3, most=10)
    return {"latency_ms": latency, "rows_per_second": round(size / min(seconds), 1)}


def latency_ms(run: Run, rows: Array) -> float:
    """The median time for one row. The first run is left out: it allocates."""
    run(rows[:1])
    times = _times(lambda count: run(rows[count % len(rows) :][:1]), *_LATENCY_RUNS)
    return round(1000 * median(times), 5)


def _times(run: Callable[[int], object], least: int, most: int) -> list[float]:
    times: list[float] = []
    while len(times) < least or (len(times) < most and sum(times) < _LATENCY_SECONDS):
        started = time.perf_counter()
        run(len(times))
        times.append(time.perf_counter() - started)
    return times
