"""The engine on a GPU against a plain PyTorch loop with a live teacher, to the same agreement.

The loop gets ever more epochs until it agrees with the teacher as often as Potstill's student, to
within half a point. Only its last run is timed. Both sides start with CUDA loaded and warm.
"""

import os
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks import contest, harness
from benchmarks.gpu import plain, works
from potstill import Student, protocol
from potstill_engine import standalone

WORKS = {"digits": works.Digits, "text": works.Text, "images": works.Images}
HEADER = ("Work", "Effort", "Agreement", "Read, label, train", "Whole job", "Plain loop", "Sooner")
_NEAR = 0.005


def main() -> None:
    arguments = contest.parser(__doc__, list(WORKS))
    arguments.add_argument("--efforts", nargs="+", default=["quick", "standard"])
    options = arguments.parse_args()
    rows = []
    for part in options.parts:
        with contest.scratch() as folder:
            torch.manual_seed(0)
            work = WORKS[part](options.data, Path(folder))
            loop = _Loop(work)
            _ours(work, "quick", 0)
            for effort in options.efforts:
                *figures, settings = zip(
                    *(_ours(work, effort, seed) for seed in range(options.seeds)), strict=True
                )
                agreement, seconds, whole = map(mean, figures)
                epochs, reached, theirs = loop.until(agreement - _NEAR, settings[0])
                sooner = f"{'> ' * (reached < agreement - _NEAR)}{theirs / seconds:.1f}×"
                ours = f"{agreement:.4f}", f"{seconds:.2f} s", f"{whole:.1f} s"
                peer = f"{reached:.4f} in {theirs:.2f} s, {epochs} epochs"
                rows.append([work.title, f"`{effort}`", *ours, peer, sooner])
                print(*rows[-1], flush=True)
    harness.print_table(HEADER, rows)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")


def _ours(work, effort: str, seed: int) -> tuple[float, float, float, dict]:
    spec = work.spec | {"training": {"effort": effort, "seed": seed}}
    threads = min(8, len(os.sched_getaffinity(0)))
    with contest.scratch() as folder:
        report = standalone.distill(
            Path(folder), work.files, spec, device="cuda:0", threads=threads
        )
        chosen = Student(Path(folder, protocol.OUTPUTS)).predict(work.test).argmax(axis=1)
    print(effort, report.seconds, report.training.steps, report.soft_labels.precision, flush=True)
    learning = sum(report.seconds[stage] for stage in ("read", "label", "train"))
    agreement = float(np.mean(chosen == work.answers.numpy()))
    return agreement, learning, sum(report.seconds.values()), report.settings


class _Loop:
    def __init__(self, work) -> None:
        self._work = work
        self._runs: dict[int, tuple[float, float]] = {}

    def until(self, agreement: float, settings: dict) -> tuple[int, float, float]:
        """Its epochs, agreement and seconds, at the fewest epochs that are enough or the most."""
        for epochs in self._work.epochs:
            if epochs not in self._runs:
                self._runs[epochs] = self._run(epochs, settings)
            if self._runs[epochs][0] >= agreement:
                break
        return epochs, *self._runs[epochs]

    def _run(self, epochs: int, settings: dict) -> tuple[float, float]:
        # PyTorch's own settings, which the engine has changed.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
            student, seconds = plain.timed(partial(self._work.plain_student, epochs, settings))
        chosen = plain.choices(student, self._work.test_batches)
        agreement = float((chosen == self._work.answers).float().mean())
        print(f"Plain loop, {epochs} epochs: {agreement:.4f} in {seconds:.2f} s", flush=True)
        return agreement, seconds


main()
