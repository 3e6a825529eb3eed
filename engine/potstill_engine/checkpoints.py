"""Saves training now and then, so that another attempt can carry on from there."""

import json
import time
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from potstill import protocol
from potstill_engine.job import Job

LEAST_SECONDS_APART = 10.0
# Training runs this many times as long as the last save took, which keeps the cost near 2%.
_PATIENCE = 50


class Checkpoints:
    """One file for the job, with an entry for each trial that has started."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._path = job.folder / protocol.CHECKPOINT
        self._due = time.monotonic() + LEAST_SECONDS_APART
        self._notes: dict[str, str] = {}
        self._tensors: dict[str, Tensor] = {}
        try:
            with safetensors.safe_open(self._path, "pt") as file:
                self._tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                self._notes = file.metadata()
        except FileNotFoundError, safetensors.SafetensorError:
            return  # A damaged checkpoint only costs the time to train again.

    def load(self, trial: str) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        if trial not in self._notes:
            return None
        prefix = f"{trial}/"
        tensors = {
            n.removeprefix(prefix): t for n, t in self._tensors.items() if n.startswith(prefix)
        }
        return json.loads(self._notes[trial]), tensors

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def replace(self, trial: str, notes: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Change a trial's entry, which reaches the disk with the next `save` of any trial."""
        self._notes[trial] = json.dumps(notes)
        others = {n: t for n, t in self._tensors.items() if not n.startswith(f"{trial}/")}
        self._tensors = others | {f"{trial}/{n}": t.contiguous() for n, t in tensors.items()}

    def save(self, trial: str, notes: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        started = time.monotonic()
        self.replace(trial, notes, tensors)
        draft = self._path.with_suffix(".draft")
        safetensors.torch.save_file(self._tensors, draft, self._notes)
        draft.replace(self._path)  # The worker may still be copying the last one.
        self._job.host.tell(protocol.WroteCheckpoint())
        now = time.monotonic()
        self._due = now + max(LEAST_SECONDS_APART, _PATIENCE * (now - started))
