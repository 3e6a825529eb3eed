"""Loads an upload as a teacher, without running any code that came with it."""

from collections.abc import Callable
from pathlib import Path

from potstill.errors import InputError
from potstill.manifest import MANIFEST
from potstill.readers import archives
from potstill.readers.formats import Format, identify
from potstill_engine.job import Job
from potstill_engine.teachers import mlp, state_dicts
from potstill_engine.teachers.base import Teacher
from potstill_engine.teachers.onnx import OnnxTeacher, earlier_student

__all__ = ["Teacher", "load"]

_ARCHITECTURES = {"mlp": mlp.MlpTeacher}


def load(job: Job) -> Teacher:
    with job.reading("teacher") as path:
        teacher = _load(path, job)
        job.order.limits.enforce("max_parameters", teacher.parameters, "It has {} parameters")
    return teacher


def _load(path: Path, job: Job) -> Teacher:
    teacher = _FORMATS[identify(path)](path, job)
    teacher.bytes = teacher.bytes or path.stat().st_size
    return teacher


def _state_dict(path: Path, job: Job) -> Teacher:
    weights = state_dicts.read(path)
    spec = job.spec.teacher
    if spec.architecture is None:
        raise InputError(
            "missing_architecture",
            "These are weights without a model. Set `teacher.architecture`, such as "
            '{"name": "mlp", "activation": "relu"}, or export the model to ONNX.',
            "architecture",
        )
    if spec.output:
        raise InputError("inapplicable", "`output` applies only to an ONNX teacher.", "output")
    return _ARCHITECTURES[spec.architecture.name](weights, spec.architecture, job)


def _archive(path: Path, job: Job) -> Teacher:
    folder = archives.unpack(path, job.subfolder("teacher", "unpacked"), job.order.limits)
    if (folder / MANIFEST).exists():
        return earlier_student(folder, job)
    for patterns in (["*.onnx"], ["*.safetensors", "*.pt", "*.pth", "*.ckpt"]):
        models = sorted(model for pattern in patterns for model in folder.rglob(pattern))
        if len(models) > 1:
            names = ", ".join(model.name for model in models)
            raise InputError("ambiguous_teacher", f"The archive holds {names}. Send one model.")
        if models and models[0].is_file() and identify(models[0]) != "zip":
            return _load(models[0], job)
    raise InputError("unsupported_teacher", "The archive holds no ONNX file and no state dict.")


def _data(path: Path, job: Job) -> Teacher:
    raise InputError("unsupported_teacher", "This is NumPy data. Are teacher and data swapped?")


def _code(path: Path, job: Job) -> Teacher:
    raise state_dicts.runs_code()


_FORMATS: dict[Format, Callable[[Path, Job], Teacher]] = {
    "other": OnnxTeacher,  # ONNX files have no signature.
    "safetensors": _state_dict,
    "torch": _state_dict,
    "zip": _archive,
    "npy": _data,
    "npz": _data,
    "pickle": _code,
    "torch_code": _code,
}
