"""Any model that ONNX Runtime can run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from potstill.errors import InputError
from potstill.inputs import ArrayInput, Input, TableInput
from potstill.inputs.columns import ColumnarInput
from potstill.manifest import MODEL, Manifest
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill.runtime import open_session
from potstill_engine.job import Job
from potstill_engine.teachers.base import Teacher
from potstill_engine.teachers.onnx_file import OnnxFile, refusing
from potstill_engine.teachers.onnx_probe import Probe
from potstill_engine.teachers.onnx_trees import Ensemble, alike_together

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 19  # Larger batches of images push their activations out of the cache.
_CACHED_PARAMETERS = 1_000_000  # Larger forests spend their time waiting for memory.
_TOLERATED_CONTRADICTIONS = 0.005  # One-against-one votes tie on the odd row.


class OnnxTeacher(Teacher):
    def __init__(self, path: Path, job: Job, known_input: Input | None = None) -> None:
        unpacked = job.subfolder("teacher", "unpacked")
        root = unpacked if path.is_relative_to(unpacked) else None
        self._file = file = OnnxFile(path, root)
        if job.teacher.architecture:
            message = "An ONNX file holds its own architecture. Leave `teacher.architecture` out."
            raise InputError("inapplicable", message, "architecture")
        self._job = job
        self._folder = path.parent if root else None
        _check_inputs(file.inputs)
        self._fixed_batch = file.inputs[0].type.tensor_type.shape.dim[0].dim_value
        self.parameters = file.parameters()
        self.bytes = sum(f.stat().st_size for f in root.rglob("*") if f.is_file()) if root else 0
        output = file.choose_output(job.teacher.output)
        self.task = file.task(output)
        self.class_names = file.class_names()
        self.multi_label = file.last_operator(output) == "Sigmoid"
        label = None if job.teacher.output else file.label_output()
        nodes = file.upstream(output)
        self.ensembles = [Ensemble(node) for node in nodes if Ensemble.is_one(node)]
        """The sets of decision trees in it."""
        for ensemble in self.ensembles:
            ensemble.drop_empty_votes()
        file.keep_only([output, label] if label else [output])
        # Trees share out batches, not operators: one session then also serves to time them.
        self._batches_at_once = job.order.threads if self.ensembles else 1
        self._threads = job.order.threads // self._batches_at_once
        self._session = self._open(self._threads, job.order.device)
        if "CUDAExecutionProvider" in self._session.get_providers():
            self.device = job.order.device
        self._probe = Probe(file, nodes, self.ensembles, lambda model: self._load(model, 1))
        self.input = known_input or self._describe()
        if isinstance(self.input, ColumnarInput):
            self.input.name_columns(job.teacher.columns)

    def run(self, rows: Array) -> Array:
        if not (self.ensembles and rows.ndim == 2 and self.parameters > _CACHED_PARAMETERS):
            return self._run(self._session, rows, self._fixed_batch)
        order = alike_together(rows)
        return self._run(self._session, rows[order], self._fixed_batch)[order.argsort()]

    def splits(self, column: int, values: Array) -> Array:
        """How often its trees split a table's `column` between each of `values` and the next."""
        assert isinstance(self.input, TableInput)
        return self._probe.splits(self.input, column, values)

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        is_plain = (self._threads, self.device) == (1, "cpu")
        session = self._session if is_plain else self._open(1)
        if self._fixed_batch > 1:
            return "onnxruntime", lambda rows: self._run(session, rows, self._fixed_batch)
        return "onnxruntime", lambda rows: session.run(None, self.input.feed(rows))

    def check(self, rows: Array) -> Array:
        outputs = self.run(rows)
        if not _close(outputs, self.run(rows)):
            raise InputError(
                "teacher_in_training_mode",
                "The model answers differently each time it sees the same rows, as it does with "
                "dropout on. Call `model.eval()` and export it again.",
            )
        if self._fixed_batch:
            self._free_batch_size(rows, outputs)
        return outputs

    def _free_batch_size(self, rows: Array, expected: Array) -> None:
        """Exports often fix the batch size at 1, by default rather than need. Batches pay."""
        graph = self._file.graph
        del graph.value_info[:]
        for value in self._file.inputs:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        with suppress(InputError):
            session = self._open(self._threads, self._job.order.device)
            # Two sizes, since a reshape to a constant size can fit one of them by chance.
            if all(_close(expected[:n], self._run(session, rows[:n], 0)) for n in (3, len(rows))):
                self._session, self._fixed_batch = session, 0

    def _describe(self) -> Input:
        if self._probe.is_table():
            self.input = table = self._probe.table()
            self._probe.find_tolerances(table, self.run)
            return table
        value, *others = self._file.inputs
        tensor = value.type.tensor_type
        if others or tensor.elem_type == onnx.TensorProto.STRING:
            raise _unsupported(self._file.inputs)
        return ArrayInput(
            name=value.name,
            dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
            shape=[max(0, size.dim_value) or None for size in tensor.shape.dim[1:]],
        )

    def _check_labels(self, scores: Array, labels: Array) -> None:
        names = self.class_names or []
        if scores.shape[1] != len(names) or labels.size != len(scores):
            return
        columns = {name: column for column, name in enumerate(names)}
        chosen = np.array([columns.get(str(label), -1) for label in labels.ravel().tolist()])
        lead = scores.max(axis=1) - scores[np.arange(len(scores)), chosen]
        wrong = int(np.sum((lead > 1e-5) & (chosen >= 0)))
        if wrong > _TOLERATED_CONTRADICTIONS * len(scores):
            raise InputError(
                "scores_contradict_labels",
                f"On {wrong} of {len(scores)} rows the model's label is not the class with the "
                "highest score, so a student of its scores would answer differently. Export it "
                "with scores that decide its label (for an SVC, in `CalibratedClassifierCV`), or "
                "name the scores in `teacher.output` to copy them as they are.",
            )

    def _open(self, threads: int, device: str = "cpu") -> Any:
        return self._load(self._file.model, threads, device)

    def _load(self, proto: onnx.ModelProto, threads: int, device: str = "cpu") -> Any:
        model: Path | bytes = proto.SerializeToString()
        if self._folder and isinstance(model, bytes):
            # External data is found relative to the model's path.
            (path := self._folder / ".teacher.onnx").write_bytes(model)
            model = path
        with refusing("could not load the model"):
            return open_session(model, threads=threads, device=device)

    def _run(self, session: Any, rows: Array, fixed_batch: int) -> Array:
        size = fixed_batch or max(1, min(_BATCH_ROWS, _BATCH_BYTES // rows[:1].nbytes))

        def answer(batch: Array) -> list[Array]:
            count = len(batch)
            if count < fixed_batch:
                batch = batch[np.arange(fixed_batch) % count]
            with refusing("could not run the model on these rows"):
                output, *label = session.run(None, self.input.feed(batch))
            return [each[:count] for each in (_one_row_each(output, len(batch)), *label)]

        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        with ThreadPoolExecutor(self._batches_at_once) as pool:
            is_shared = min(self._batches_at_once, len(batches)) > 1
            answers = list(pool.map(answer, batches) if is_shared else map(answer, batches))
        scores, *labels = map(np.concatenate, zip(*answers, strict=True))
        typed: Array = scores.astype(np.float32, copy=False)
        if labels and len(rows) > 1:  # A single row is a probe, and need not be like real ones.
            self._check_labels(typed, labels[0])
        return typed


def earlier_student(folder: Path, job: Job) -> Teacher:
    """A `student.zip`, whose manifest says what the bare ONNX file does not."""
    manifest = Manifest.read(folder)
    teacher = OnnxTeacher(folder / MODEL, job, manifest.preprocessing)
    teacher.bytes = (folder / MODEL).stat().st_size
    teacher.task, teacher.class_names = manifest.task, manifest.labels
    teacher.outputs_logits = True
    return teacher


def _check_inputs(inputs: list[onnx.ValueInfoProto]) -> None:
    tensors = [value.type.tensor_type for value in inputs]
    if not (tensors and all(tensor.elem_type and tensor.shape.dim for tensor in tensors)):
        raise _unsupported(inputs)


def _unsupported(inputs: list[onnx.ValueInfoProto]) -> InputError:
    names = listed([value.name for value in inputs]) or "none"
    return InputError(
        "unsupported_teacher",
        "The model must take one numeric tensor with a batch axis, or the columns of a table as "
        f"tensors of a fixed width. It takes: {names}.",
    )


def _one_row_each(output: Array, rows: int) -> Array:
    """As (rows, columns). Axes of size 1 may come and go, as they do after a `squeeze`."""
    sizes = [size for size in output.shape if size != 1]
    if rows > 1 and sizes[:1] == [rows]:
        del sizes[0]
    elif rows > 1 or not output.size:
        sizes = [0, 0]
    if len(sizes) > 1:
        raise InputError(
            "unsupported_teacher",
            f"For {rows} rows the model's output has shape {output.shape}. "
            "It must be one vector of scores or values for each row.",
        )
    return output.reshape(rows, -1)


def _close(first: Array, second: Array) -> bool:
    tolerance = 1e-3 * np.abs(np.nan_to_num(first, posinf=0, neginf=0)).max()
    return first.shape == second.shape and np.allclose(first, second, 1e-3, tolerance, True)
