"""Reads a data set, as the teacher needs it, into rows on disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from potstill.errors import InputError
from potstill.inputs import Input
from potstill.inputs.pixels import is_image
from potstill.readers import slices
from potstill.readers.data_file import Array, Chunk, DataFile
from potstill.readers.formats import listed
from potstill.readers.images import holds_images
from potstill_engine.job import Job
from potstill_engine.rows import Rows, TextRows, fingerprints

_MOST_UNREADABLE = 0.01


@dataclass(frozen=True)
class DataSet:
    role: str
    """The spec field that names it."""
    rows: Rows
    """The rows that were read. Synthetic rows are appended after them."""
    fingerprints: Array
    labels: Array | None
    """As the file holds them. The task turns them into targets."""
    slices: Array | None
    names: list[str]
    """The file that each row came from. Empty unless rows are files."""
    unreadable: list[str]

    def __len__(self) -> int:
        return len(self.fingerprints)


@contextmanager
def opened(job: Job, role: str) -> Iterator[DataFile]:
    order, options = job.order, getattr(job.spec, role)
    with job.reading(role) as path:
        name = order.inputs[role].filename
        yield DataFile(path, job.subfolder(role), options, order.limits, name, order.threads)


def read(
    job: Job,
    role: str,
    model_input: Input,
    reader: Callable[[DataFile], Iterator[Chunk]] | None = None,
) -> DataSet:
    """`reader` takes the place of the input's own."""
    scratch, options = job.subfolder(role), getattr(job.spec, role)
    rows = (TextRows if model_input.kind == "text" else Rows)(scratch / "rows")
    prints, labels = [], []
    names: list[str] = []
    unreadable: list[str] = []
    with opened(job, role) as file:
        if model_input.kind == "array" and is_image(model_input.shape) and holds_images(file):
            raise InputError(
                "missing_preprocess",
                "These are image files, and the teacher's file does not say how it wants their "
                'pixels scaled. Set `teacher.preprocess`, such as {"scale": 255} for 0 to 1, with '
                "`mean` and `std` if it was trained with them.",
            )
        for chunk in (reader or model_input.read)(file):
            if options.label_folders and chunk.names is None:
                message = "`label_folders` applies only to an archive of images."
                raise InputError("inapplicable", message, "label_folders")
            rows.append(chunk.rows)
            prints.append(fingerprints(chunk.rows))
            labels += [] if chunk.labels is None else [chunk.labels]
            names += chunk.names or []
            unreadable += chunk.unreadable
            job.advance(0)
        if len(unreadable) > _MOST_UNREADABLE * (files := len(rows) + len(unreadable)):
            raise InputError(
                "unreadable_images",
                f"{len(unreadable):,} of {files:,} files are not images that can be read, which "
                f"is over {_MOST_UNREADABLE:.0%}: {listed(unreadable)}. Remove or repair them.",
            )
        if options.slice and names:
            raise InputError("inapplicable", "Image files have no columns.", "slice")
        groups = slices.read(file, options.slice, len(rows)) if options.slice else None
    known = np.concatenate(labels) if labels else None
    return DataSet(role, rows, np.concatenate(prints), known, groups, names, unreadable)
