"""Writes the artifacts."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
import safetensors.torch

from potstill.errors import PotstillError
from potstill.manifest import MANIFEST, MODEL, WEIGHTS, Manifest
from potstill.readers.data_file import Array
from potstill.student import Student as ShippedStudent
from potstill_engine.datasets import DataSet
from potstill_engine.material import Material
from potstill_engine.product import OnnxProduct
from potstill_engine.rows import pieces
from potstill_engine.search import Outcome
from potstill_engine.tasks import Task

_PARQUET_VALUES = 1 << 21


def write_student(
    chosen: Outcome[OnnxProduct],
    task: Task,
    provenance: dict[str, Any],
    folder: Path,
    sample: Array,
) -> ShippedStudent:
    """Write the student's files, load them as a user would, and check them on `sample`."""
    trial, exported = chosen.trial, chosen.product.exported
    manifest = Manifest(
        task=task.name,
        architecture=exported.architecture,
        preprocessing=exported.input,
        labels=task.class_names,
        provenance=provenance | {"settings": trial.settings},
    )
    for name, content in {MODEL: exported.onnx, **exported.files}.items():
        (folder / name).write_bytes(content)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
    weights = {name: tensor.contiguous() for name, tensor in exported.weights.items()}
    safetensors.torch.save_file(weights, folder / WEIGHTS, {"format": "pt"})

    shipped = ShippedStudent(folder, threads=chosen.product.threads)
    check_same(shipped.run(sample), chosen.product.student.run(sample))
    if chosen.record.int8 and chosen.product.int8:
        (folder / MODEL).write_bytes(chosen.product.int8)
        return ShippedStudent(folder, threads=chosen.product.threads)
    return shipped


def check_same(shipped: Array, trained: Array) -> None:
    gap = np.abs(shipped - trained).max()
    if not gap <= 1e-3 * max(np.abs(trained).max(), 1e-3):
        message = f"The exported student differs from the trained one by {gap:.3g}."
        raise PotstillError("export_mismatch", f"{message} This is a fault in Potstill.")


def write_bundle(folder: Path) -> None:
    """Zip `folder`. Call it while only the student's files are there: reports hold users' rows."""
    files = sorted(folder.iterdir())
    with zipfile.ZipFile(folder / "student.zip", "w") as bundle:
        for path in files:
            entry = zipfile.ZipInfo(path.name)
            entry.external_attr, entry.file_size = 0o644 << 16, path.stat().st_size
            with path.open("rb") as source, bundle.open(entry, "w") as target:
                shutil.copyfileobj(source, target, 1 << 20)


def write_soft_labels(material: Material, task: Task, data: DataSet, folder: Path) -> None:
    """The teacher's answer for each row of the transfer set that it saw, in the file's order."""
    parts = np.full(len(data), -1, np.int8)
    parts[material.split.train] = 0
    parts[material.split.validation], parts[material.split.held_out] = 1, 2
    part_names = pyarrow.array(["train", "validation", "held_out"])

    def table(indices: Array) -> pyarrow.Table:
        soft_labels = material.soft_labels[indices]
        columns = {
            "row": indices,
            "part": part_names.take(parts[indices]),
            task.output_name: pyarrow.FixedSizeListArray.from_arrays(
                soft_labels.ravel(), task.width
            ),
        }
        if data.names:
            columns["file"] = [data.names[index] for index in indices]
        if task.class_names:
            columns["label"] = pyarrow.array(task.class_names).take(soft_labels.argmax(axis=1))
        return pyarrow.table(columns)

    schema = table(material.split.train[:1]).schema
    path = folder / "soft_labels.parquet"
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["part", "label"]) as writer:
        for indices in pieces(np.flatnonzero(parts >= 0), max(1, _PARQUET_VALUES // task.width)):
            writer.write_table(table(indices))
