"""Fetches a hub model in a process of its own, since nothing can stop a thread that downloads."""

import json
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from potstill import hub, protocol
from potstill.errors import InputError, PotstillError
from potstill_models.errors import is_disk_full
from potstill_models.settings import Settings
from potstill_worker.setbacks import Setback


def fetch(
    settings: Settings, model: protocol.WantModel, check_wanted: Callable[[], None]
) -> hub.Snapshot:
    """As `hub.fetch`, until `check_wanted` raises."""
    cache = str(settings.folder("hub"))
    token = settings.hub_token.get_secret_value() if settings.hub_token else None
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"HF_HOME": cache, "HF_HUB_DISABLE_TELEMETRY": "1"},
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps([model.hub, model.revision, cache, token]).encode())
            process.stdin.write(b"\n")
            process.stdin.flush()
            while not select.select([process.stdout], [], [], 0.1)[0]:
                check_wanted()
            answer = json.loads(process.stdout.readline() or "{}")
        finally:
            process.kill()
    if "folder" in answer:
        return hub.Snapshot(Path(answer["folder"]), answer["commit"])
    if "refusal" in answer:
        raise InputError(*answer["refusal"])
    message = answer.get("setback", f"The download of {model.hub} failed; see the worker's log.")
    raise Setback("hub_unavailable", message, delay=settings.sweep_seconds)


def _download(name: str, revision: str | None, cache: str, token: str | None) -> dict[str, object]:
    try:
        snapshot = hub.fetch(name, revision, Path(cache), token)
    except InputError as error:
        return {"refusal": [error.code, error.message]}
    except PotstillError as error:
        if isinstance(error.__cause__, OSError) and is_disk_full(error.__cause__):
            return {"refusal": ["disk_full", f"The worker's disk has no room for {name}."]}
        return {"setback": error.message}
    return {"folder": str(snapshot.folder), "commit": snapshot.commit}


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    print(json.dumps(_download(*request)), flush=True)
