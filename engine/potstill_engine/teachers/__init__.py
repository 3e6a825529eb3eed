"""Loads an upload as a teacher, without running any code that came with it."""

from collections.abc import Callable
from pathlib import Path

from potstill.errors import InputError
from potstill.manifest import MANIFEST, Manifest
from potstill.readers import archives
from potstill.readers.formats import Format, identify
from potstill.spec import LANGUAGE_TASKS, MlpArchitecture, TaskName
from potstill_engine.job import Job
from potstill_engine.pretrained import folders
from potstill_engine.teachers import mlp, preprocess, state_dicts
from potstill_engine.teachers.base import WITH_LAYERS, Teacher
from potstill_engine.teachers.image import ImageTeacher
from potstill_engine.teachers.onnx import OnnxTeacher, earlier_student
from potstill_engine.teachers.shipped import ShippedTeacher

__all__ = ["WITH_LAYERS", "Teacher", "load"]


def load(job: Job) -> Teacher:
    spec = job.teacher
    with job.reading("teacher", spec.hub) as path:
        teacher = _folder(folders.from_hub(job, spec), job) if spec.hub else _load(path, job)
        job.order.limits.enforce("max_parameters", teacher.parameters, "It has {} parameters")
        teacher.input = preprocess.applied(teacher.input, spec.preprocess)
        if spec.columns and teacher.input.kind in ("text", "image"):
            raise InputError("inapplicable", "`columns` applies only to tables.", "columns")
    return teacher


def _load(path: Path, job: Job) -> Teacher:
    teacher = _FORMATS[identify(path)](path, job)
    teacher.bytes = teacher.bytes or path.stat().st_size
    return teacher


def _state_dict(path: Path, job: Job) -> Teacher:
    weights = state_dicts.read(path)
    spec = job.teacher
    if spec.architecture is None:
        raise InputError(
            "missing_architecture",
            "These are weights without a model. Set `teacher.architecture`, such as "
            '{"name": "mlp", "activation": "relu"} or {"name": "timm:resnet18"}, '
            "or export the model to ONNX.",
            "architecture",
        )
    if spec.output:
        raise InputError("inapplicable", "`output` applies only to an ONNX teacher.", "output")
    if isinstance(spec.architecture, MlpArchitecture):
        return mlp.MlpTeacher(weights, spec.architecture, job)
    from potstill_engine.pretrained import images

    model = images.from_weights(spec.architecture.name, weights.tensors, job.order.limits)
    return ImageTeacher(model, job)


def _folder(folder: folders.Folder, job: Job) -> Teacher:
    for option in ("architecture", "output"):
        if getattr(job.teacher, option):
            message = f"The model's folder describes it. Leave `teacher.{option}` out."
            raise InputError("inapplicable", message, option)
    teacher: Teacher
    with folders.refusing("load the model"):
        if folder.holds_image_model():
            from potstill_engine.pretrained import images

            teacher = ImageTeacher(images.from_folder(folder, job.order.limits), job)
        elif task := _language_task(folder, job):
            from potstill_engine.teachers.language import LanguageTeacher

            teacher = LanguageTeacher(folder, task, job)
        else:
            from potstill_engine.teachers.text import TextTeacher

            teacher = TextTeacher(folder, job)
    teacher.commit, teacher.licence = folder.commit, folder.licence()
    teacher.pinned = {"hub": job.teacher.hub, "revision": folder.commit} if folder.commit else None
    teacher.bytes = 4 * teacher.parameters
    return teacher


def _language_task(folder: folders.Folder, job: Job) -> TaskName | None:
    """A sentence encoder's config often still names the language model that it began as."""
    if job.spec.task == "embedding" or folder.has("modules.json"):
        return None
    if folder.architecture().endswith(("ForCausalLM", "LMHeadModel")):
        return "causal_lm"
    if folder.architecture().endswith(("ForMaskedLM", "ForPreTraining")):
        return "masked_lm"
    return job.spec.task if job.spec.task in LANGUAGE_TASKS else None


def _archive(path: Path, job: Job) -> Teacher:
    folder = archives.unpack(path, job.subfolder("teacher", "unpacked"), job.order.limits)
    described = folders.Folder(folder)
    if described.has(MANIFEST):
        manifest = Manifest.read(folder)
        if manifest.preprocessing.kind not in ("text", "image"):
            return earlier_student(folder, job)
        # A transformer's own weights let the next student start from them.
        if not (
            described.json(folders.CONFIG).get("problem_type") or manifest.task in LANGUAGE_TASKS
        ):
            return ShippedTeacher(folder, job)
    if described.holds_model():
        return _folder(described, job)
    for patterns in (["*.onnx"], ["*.safetensors", "*.pt", "*.pth", "*.ckpt"]):
        models = sorted(model for pattern in patterns for model in folder.rglob(pattern))
        if len(models) > 1:
            names = ", ".join(model.name for model in models)
            raise InputError("ambiguous_teacher", f"The archive holds {names}. Send one model.")
        if models and models[0].is_file() and identify(models[0]) != "zip":
            return _load(models[0], job)
    raise InputError(
        "unsupported_teacher", "The archive holds no model folder, ONNX file or state dict."
    )


def _data(path: Path, job: Job) -> Teacher:
    raise InputError("unsupported_teacher", "This is NumPy data. Are teacher and data swapped?")


def _code(path: Path, job: Job) -> Teacher:
    raise state_dicts.runs_code()


_FORMATS: dict[Format, Callable[[Path, Job], Teacher]] = {
    "other": OnnxTeacher,  # ONNX files have no signature.
    "safetensors": _state_dict,
    "torch": _state_dict,
    "old_torch": _state_dict,
    "zip": _archive,
    "npy": _data,
    "npz": _data,
    "pickle": _code,
    "torch_code": _code,
    "torch_script": _code,
}
