"""A model's folder, from an upload or the hub, and the plain data in it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from potstill import hub, protocol
from potstill.errors import InputError, PotstillError
from potstill.readers import archives
from potstill.readers.formats import damaged, identify
from potstill.spec import PretrainedStudent, Stored
from potstill_engine.job import Job

CONFIG = "config.json"
_WEIGHTS = ("model*.safetensors", "student.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Folder:
    path: Path
    commit: str | None = None

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def json(self, name: str, kind: type = dict) -> Any:
        """The file's content, or an empty one of `kind` if there is no such file."""
        if not self.has(name):
            return kind()
        try:
            content = json.loads((self.path / name).read_bytes())
        except (ValueError, RecursionError) as error:
            raise damaged(name, "it is not JSON") from error
        if not isinstance(content, kind):
            raise damaged(name, f"it is not a JSON {kind.__name__}")
        return content

    def holds_model(self) -> bool:
        """Whether a library saved it. An export to ONNX may have a config too."""
        described = self.json(CONFIG).keys() & {"model_type", "architecture"}
        has_weights = any(any(self.path.glob(pattern)) for pattern in _WEIGHTS)
        is_export = not has_weights and any(self.path.rglob("*.onnx"))
        return (bool(described) or self.has("modules.json")) and not is_export

    def holds_image_model(self) -> bool:
        return bool(self.json(CONFIG).keys() & {"architecture", "num_channels"})

    def architecture(self) -> str:
        """The name of the class that saved the model."""
        names = self.json(CONFIG).get("architectures")
        return str(names[0]) if isinstance(names, list) and names else ""

    def inside(self, name: str) -> Folder:
        return Folder(self.path / (archives.entry_path(name) or ""))

    def weight_files(self) -> list[Path]:
        """Found by name, never through an index or a config, which could point anywhere."""
        for pattern in _WEIGHTS:
            # A dot marks a variant, such as model.fp16.safetensors.
            if paths := sorted(p for p in self.path.glob(pattern) if len(p.suffixes) == 1):
                return paths
        message = "The model's folder has no model.safetensors or pytorch_model.bin."
        raise InputError("missing_weights", f"{message} Save it with `save_pretrained`.")

    def weights(self) -> dict[str, Tensor]:
        from potstill_engine.teachers import state_dicts

        tensors: dict[str, Tensor] = {}
        for path in self.weight_files():
            tensors |= state_dicts.read(path).tensors
        return tensors

    def licence(self) -> str | None:
        """As the model card declares it."""
        card = (
            (self.path / "README.md").read_text("utf-8", "replace") if self.has("README.md") else ""
        )
        found = re.search(r"^license:[\s'\"-]*([\w.-]{1,100})", card.partition("\n---")[0], re.M)
        return found[1] if found else None


@contextmanager
def student(
    job: Job, spec: PretrainedStudent, default: str
) -> Iterator[tuple[Folder, PretrainedStudent]]:
    """A pretrained student's folder, and its spec with the commit. Refusals inside name it."""
    spec = spec if spec.file or spec.hub else PretrainedStudent(hub=default)
    with job.reading("student", spec.hub) as path, refusing("load the model"):
        if spec.hub:
            folder = from_hub(job, spec)
        elif identify(path) == "zip":
            unpacked = job.subfolder("student", "unpacked")
            folder = Folder(archives.unpack(path, unpacked, job.order.limits))
        else:
            raise InputError("unsupported_model", "Send the model's whole folder, as a zip.")
        yield folder, spec.model_copy(update={"revision": folder.commit})


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """A library that is given a user's settings can raise anything."""
    try:
        yield
    except PotstillError, MemoryError, ConnectionError:
        raise
    except Exception as error:
        if "allocate memory" in str(error) or "out of memory" in str(error):
            raise
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError("unsupported_model", f"Could not {what}: {reason}") from error


def from_hub(job: Job, stored: Stored) -> Folder:
    name, revision = str(stored.hub), stored.revision
    if not job.order.hub:
        message = "The operator has turned the hub off. Upload the model's folder as a zip."
        raise InputError("hub_disabled", message)
    path = job.folder / protocol.MODELS / hub.folder_name(name, revision)
    if not (path / hub.COMMIT_FILE).exists():
        job.host.ask(protocol.WantModel(hub=name, revision=revision))
    return Folder(path, (path / hub.COMMIT_FILE).read_text().strip())
