"""Models on the Hugging Face hub. Whoever hosts the engine fetches them; a runner never does."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import httpx2

from potstill.errors import InputError, PotstillError
from potstill.spec import PretrainedStudent, Spec

# The engine's catalogue: the students that it may start from without being told to.
SMALL_IMAGE_MODEL = "timm/mobilenetv3_small_100.lamb_in1k"
SMALL_TEXT_MODEL = "google/bert_uncased_L-2_H-128_A-2"

COMMIT_FILE = "commit"
_DESCRIPTIONS = ["*.json", "*.txt", "*.model", "*.jinja", "README.md"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])
_OTHER_RUNTIMES = ["coreml/*", "onnx/*", "openvino/*"]


class HubUnavailable(PotstillError):
    """The hub did not answer. Trying again may help."""


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    """Inside the cache. Its files may be links."""
    commit: str


def allowed(spec: Spec) -> set[tuple[str, str | None]]:
    """The names and revisions that a runner may ask for while it works on `spec`."""
    student = [spec.student] if isinstance(spec.student, PretrainedStudent) else []
    named = [*spec.teachers().values(), *student]
    catalogue: set[tuple[str, str | None]] = {(SMALL_IMAGE_MODEL, None), (SMALL_TEXT_MODEL, None)}
    return catalogue | {(part.hub, part.revision) for part in named if part.hub}


def folder_name(name: str, revision: str | None) -> str:
    """What the model's folder is called among a job's models."""
    return hashlib.sha256(f"{name}@{revision}".encode()).hexdigest()[:16]


def fetch(
    name: str, revision: str | None, cache: Path | None = None, token: str | None = None
) -> Snapshot:
    """Download what the engine can use of one commit, unless the cache has it already.

    Raises `InputError` if there is no such model, and `HubUnavailable` if nothing answers.
    """
    import huggingface_hub
    from huggingface_hub import utils

    def download(patterns: list[str], at: str | None) -> Path:
        options = {"allow_patterns": patterns, "ignore_patterns": _OTHER_RUNTIMES}
        return Path(
            huggingface_hub.snapshot_download(  # type: ignore[call-overload]
                name, revision=at, cache_dir=cache, token=token or False, **options
            )
        )

    utils.disable_progress_bars()  # type: ignore[attr-defined]
    try:
        folder = download([*_DESCRIPTIONS, *_WEIGHTS[0], "*_Dense/model.safetensors"], revision)
        if not any(folder.glob(_WEIGHTS[0][0])):
            download([*_WEIGHTS[1], "*_Dense/pytorch_model.bin"], folder.name)
    except (OSError, httpx2.HTTPError) as error:
        answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if getattr(answer, "status_code", None) in (401, 403, 404):
            wanted = f"{name} at revision {revision}" if revision else name
            message = f"The hub has no {wanted}, or it is private or gated. Upload it as a zip."
            raise InputError("unknown_hub_model", message) from error
        message = f"The hub did not send {name}. Try again, or upload the model as a zip."
        raise HubUnavailable("hub_unavailable", message) from error
    return Snapshot(folder, commit=folder.name)
