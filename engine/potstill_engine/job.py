"""What every stage of one job shares: its order, its folder, and the clock."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from potstill import protocol
from potstill.errors import blame
from potstill.resources import Stage
from potstill.spec import TeacherModel
from potstill_engine.host import Host

# Where each stage starts and ends on the progress bar.
_SPANS: dict[Stage, tuple[float, float]] = {
    "read": (0, 0.03),
    "label": (0.03, 0.4),
    "train": (0.4, 0.97),
    "evaluate": (0.97, 0.99),
    "export": (0.99, 1),
}
_REPORT_SECONDS = 0.2


class Job:
    def __init__(self, order: protocol.Order, host: Host) -> None:
        self.order = order
        self.spec = order.spec
        self.teacher: TeacherModel = order.spec.teacher or TeacherModel()
        """The options of the teacher. They are all empty if there is none."""
        self._roles: dict[str, str] = {}
        self.host = host
        self.folder = Path(order.folder)
        self.micro_batches: int = 4**order.memory_level
        """How many pieces each batch is run in."""
        self.seconds: dict[str, float] = {}
        self._stage: Stage = "read"
        self._first_advance: tuple[float, float] | None = None
        self._reported_at = 0.0
        self._portion = (0, 1)
        self._furthest = 0.0

    def member(self, role: str, teacher: TeacherModel) -> Self:
        """The job as one member of an ensemble sees it, with that member as its teacher."""
        job = copy.copy(self)
        job.teacher, job._roles = teacher, {"teacher": role}
        return job

    def subfolder(self, first: str, *parts: str) -> Path:
        folder = self.folder.joinpath(self._roles.get(first, first), *parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @contextmanager
    def reading(self, role: str, hub: str | None = None) -> Iterator[Path]:
        """The path of an input. Refusals raised inside name its file and its spec field."""
        role = self._roles.get(role, role)
        file = self.order.inputs.get(role)
        with blame(role, file.filename if file else hub or role):
            yield self.folder / protocol.INPUTS / role

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        self._stage, self._first_advance = stage, None
        self._portion, self._furthest = (0, 1), 0
        self.host.tell(protocol.Progress(stage=stage, progress=_SPANS[stage][0]))
        started = self._reported_at = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - started, 4)

    def portion(self, done: int, expected: int) -> None:
        """From here on, `advance` is about one of `expected` equal parts of the stage."""
        self._portion = done, expected

    def advance(self, share: float) -> None:
        """Say how much of the current stage is done. Cheap enough to call at every step."""
        now = time.perf_counter()
        if now - self._reported_at < _REPORT_SECONDS:
            return
        self._reported_at = now
        start, end = _SPANS[self._stage]
        done, expected = self._portion
        self._furthest = max(self._furthest, (done + min(share, 1)) / expected)
        progress = start + (end - start) * self._furthest
        # Measured from the first report, since cached or resumed work before it took no time.
        since, earlier = self._first_advance = self._first_advance or (now, progress)
        eta = (1 - progress) * (now - since) / (progress - earlier) if progress > earlier else None
        self.host.tell(protocol.Progress(stage=self._stage, progress=progress, eta_seconds=eta))
