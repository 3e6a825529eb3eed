"""Runs the engine in this process on local files, with no service."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from potstill import hub, protocol
from potstill.report import Report
from potstill.validation import with_files
from potstill_engine import pipeline
from potstill_engine.host import Host


class _Alone(Host):
    """Fetches hub models itself, into this user's own cache."""

    def __init__(self, folder: Path) -> None:
        self._models = folder / protocol.MODELS

    def ask(self, message: protocol.Message) -> None:
        if isinstance(message, protocol.WantModel):
            snapshot = hub.fetch(message.hub, message.revision)
            target = self._models / hub.folder_name(message.hub, message.revision)
            shutil.copytree(snapshot.folder, target, dirs_exist_ok=True)
            (target / hub.COMMIT_FILE).write_text(snapshot.commit)


def distill(
    folder: Path,
    files: Mapping[str, Path],
    spec: Mapping[str, Any] | None = None,
    host: Host | None = None,
    **options: Any,
) -> Report:
    """`files` are named by their spec field. The artifacts appear in `folder / "outputs"`.

    A second call with the same `folder` finds the first one's soft labels and checkpoint, so it
    must have the same teacher. `options` are those of an order, such as `device` and `threads`.
    """
    inputs = {}
    (folder / protocol.INPUTS).mkdir(parents=True, exist_ok=True)
    for stale in folder.glob(f"{protocol.OUTPUTS}/*"):
        stale.unlink()
    for role, path in files.items():
        link = folder / protocol.INPUTS / role
        link.unlink(missing_ok=True)
        link.symlink_to(path.resolve())
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        inputs[role] = protocol.InputFile(filename=path.name, sha256=digest)
    whole = with_files(spec or {}, {role: path.name for role, path in files.items()})
    order = protocol.Order(
        job_id="standalone", spec=whole, inputs=inputs, folder=str(folder), **options
    )
    return pipeline.distill(order, host or _Alone(folder)).report
