"""Reads a data set, as the teacher needs it, into rows on disk."""

from dataclasses import dataclass

import numpy as np

from potstill.inputs import Input
from potstill.readers.data_file import Array, DataFile
from potstill_engine.job import Job
from potstill_engine.rows import Rows, fingerprints


@dataclass(frozen=True)
class DataSet:
    role: str
    """The spec field that names it."""
    rows: Rows
    """The rows that were read. Synthetic rows are appended after them."""
    fingerprints: Array
    labels: Array | None
    """As the file holds them. The task turns them into targets."""

    def __len__(self) -> int:
        return len(self.fingerprints)


def read(job: Job, role: str, model_input: Input) -> DataSet:
    scratch = job.subfolder(role)
    rows = Rows(scratch / "rows")
    prints, labels = [], []
    with job.reading(role) as path:
        order, options = job.order, getattr(job.spec, role)
        name = order.inputs[role].filename
        file = DataFile(path, scratch, options, order.limits, name, order.threads)
        for chunk in model_input.read(file):
            rows.append(chunk.rows)
            prints.append(fingerprints(chunk.rows))
            if chunk.labels is not None:
                labels.append(chunk.labels)
    return DataSet(role, rows, np.concatenate(prints), np.concatenate(labels) if labels else None)
