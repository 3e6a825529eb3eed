"""Any model that ONNX Runtime can run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from potstill.errors import InputError
from potstill.inputs import ArrayInput, Input
from potstill.manifest import MODEL, Manifest
from potstill.readers.data_file import Array
from potstill.runtime import open_session
from potstill_engine.job import Job
from potstill_engine.teachers.base import Teacher
from potstill_engine.teachers.onnx_file import OnnxFile

_BATCH_ROWS = 1024
_BATCH_BYTES = 1 << 19  # Larger batches of images push their activations out of the cache.


class OnnxTeacher(Teacher):
    def __init__(self, path: Path, job: Job) -> None:
        unpacked = job.subfolder("teacher", "unpacked")
        root = unpacked if path.is_relative_to(unpacked) else None
        self._file = file = OnnxFile(path, root)
        if job.spec.teacher.architecture:
            message = "An ONNX file holds its own architecture. Leave `teacher.architecture` out."
            raise InputError("inapplicable", message, "architecture")
        self._job = job
        self._folder = path.parent if root else None
        self.input = _describe(file.inputs)
        self._fixed_batch = file.inputs[0].type.tensor_type.shape.dim[0].dim_value
        self.parameters = file.parameters()
        self.bytes = sum(f.stat().st_size for f in root.rglob("*") if f.is_file()) if root else 0
        output = file.choose_output(job.spec.teacher.output)
        self.task = file.task(output)
        self.class_names = file.class_names()
        self.multi_label = file.last_operator(output) == "Sigmoid"
        file.keep_only(output)
        self._session = self._open(job.order.threads, job.order.device)

    def run(self, rows: Array) -> Array:
        return self._run(self._session, rows, self._fixed_batch)

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        order = self._job.order
        session = self._session if (order.threads, order.device) == (1, "cpu") else self._open(1)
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
            session = self._open(self._job.order.threads, self._job.order.device)
            # Two sizes, since a reshape to a constant size can fit one of them by chance.
            if all(_close(expected[:n], self._run(session, rows[:n], 0)) for n in (3, len(rows))):
                self._session, self._fixed_batch = session, 0

    def _open(self, threads: int, device: str = "cpu") -> Any:
        model: Path | bytes = self._file.model.SerializeToString()
        if self._folder and isinstance(model, bytes):
            # External data is found relative to the model's path.
            (path := self._folder / ".teacher.onnx").write_bytes(model)
            model = path
        with _refusing("could not load the model"):
            return open_session(model, threads=threads, device=device)

    def _run(self, session: Any, rows: Array, fixed_batch: int) -> Array:
        size = fixed_batch or max(1, min(_BATCH_ROWS, _BATCH_BYTES // rows[:1].nbytes))
        outputs = []
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            count = len(batch)
            if count < fixed_batch:
                batch = batch[np.arange(fixed_batch) % count]
            with _refusing("could not run the model on these rows"):
                (output,) = session.run(None, self.input.feed(batch))
            outputs.append(_one_row_each(output, len(batch))[:count])
        return np.concatenate(outputs, dtype=np.float32)


def earlier_student(folder: Path, job: Job) -> Teacher:
    """A `student.zip`, whose manifest says what the bare ONNX file does not."""
    manifest = Manifest.read(folder)
    teacher = OnnxTeacher(folder / MODEL, job)
    teacher.bytes = (folder / MODEL).stat().st_size
    teacher.input = manifest.preprocessing
    teacher.task, teacher.class_names = manifest.task, manifest.labels
    teacher.outputs_logits = True
    return teacher


def _describe(inputs: list[onnx.ValueInfoProto]) -> Input:
    tensor = inputs[0].type.tensor_type if len(inputs) == 1 else None
    if tensor is None or tensor.elem_type in (0, onnx.TensorProto.STRING) or not tensor.shape.dim:
        names = ", ".join(value.name for value in inputs) or "none"
        message = f"The model must take one numeric tensor with a batch axis. It takes: {names}."
        raise InputError("unsupported_teacher", message)
    return ArrayInput(
        name=inputs[0].name,
        dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        shape=[max(0, size.dim_value) or None for size in tensor.shape.dim[1:]],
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


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = str(error).rpartition(" : ")[2][-500:].strip()
        raise InputError("teacher_failed", f"ONNX Runtime {what}: {reason}") from error
