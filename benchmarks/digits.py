"""Digits with no labels: Potstill through HTTP, beside the published recipe as a script."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import harness
from potstill import Client
from potstill.runtime import open_session
from potstill_cli import digits

# The mean accuracy required at each width.
_REQUIRED = {16: 0.973, 8: 0.966, 4: 0.90}
_QUICK_WIDTH, _QUICK_ACCURACY = 16, 0.969
_PUBLISHED_SEED = 100


@dataclass(frozen=True)
class Run:
    accuracy: float
    seconds: float
    """From the input files to the student's ONNX file."""
    loop_seconds: float
    """Labelling and training alone."""


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)

    with TemporaryDirectory(prefix="potstill-benchmark-") as folder, harness.service() as service:
        files = digits.write(Path(folder))
        print(f"The teacher's accuracy is {_accuracy(files.onnx, files):.4f}.\n")
        recipe: dict[int, list[Run]] = {width: [] for width in _REQUIRED}
        standard: dict[int, list[Run]] = {width: [] for width in _REQUIRED}
        quick = []
        # In turns, so that a change in the machine's load falls on both alike.
        for seed in seeds:
            quick.append(_potstill(service.client, files, _QUICK_WIDTH, seed, "quick"))
            for width in _REQUIRED:
                recipe[width].append(_recipe(files, width, _PUBLISHED_SEED + seed))
                standard[width].append(_potstill(service.client, files, width, seed, "standard"))

    rows = [
        _quality(f"Width {width}, default effort", recipe[width], standard[width], required)
        for width, required in _REQUIRED.items()
    ]
    peer = recipe[_QUICK_WIDTH]
    rows += [
        _quality(f"Width {_QUICK_WIDTH}, `quick`", peer, quick, _QUICK_ACCURACY),
        _speed("`quick`, files to downloaded ONNX", peer, quick, "seconds", 8),
        _speed("`quick`, labelling and training alone", peer, quick, "loop_seconds", 5),
    ]
    title = f"Digits, no labels, {len(seeds)} seeds: mean accuracy, median time"
    harness.print_table([title, "Published recipe", "Potstill", "Required", "Met"], rows)


def _potstill(client: Client, files: digits.Files, width: int, seed: int, effort: str) -> Run:
    # The test images are the eval set, which never changes the student.
    spec = {
        "eval_set": {"label": "y"},
        "student": {"hidden": [width]},
        "training": {"effort": effort, "seed": seed},
    }
    output = files.onnx.with_name("potstill")
    result = harness.distill(
        client, files.onnx, files.rows, eval_data=files.test, spec=spec, output=output
    )
    stages = result.report.seconds
    accuracy = _accuracy(output / "student.onnx", files)
    return Run(accuracy, result.seconds, stages["label"] + stages["train"])


def _recipe(files: digits.Files, width: int, seed: int) -> Run:
    output = files.onnx.with_name("recipe.onnx")
    script = Path(__file__).with_name("digits_recipe.py")
    command = [sys.executable, "-P", script, files.state_dict, files.rows, output]
    started = time.perf_counter()
    printed = subprocess.check_output([*map(str, command), f"--width={width}", f"--seed={seed}"])
    seconds = time.perf_counter() - started
    return Run(_accuracy(output, files), seconds, float(printed))


def _accuracy(model: Path, files: digits.Files) -> float:
    with np.load(files.test) as test:
        (logits,) = open_session(model, threads=1).run(None, {"pixels": test["x"]})
        return float(np.mean(logits.argmax(axis=1) == test["y"]))


def _quality(name: str, recipe: list[Run], ours: list[Run], required: float) -> list[str]:
    theirs, accuracies = ([run.accuracy for run in runs] for runs in (recipe, ours))
    return [
        name,
        f"{mean(theirs):.4f} (seed {_PUBLISHED_SEED}: {theirs[0]:.4f})",
        f"{mean(accuracies):.4f} ({min(accuracies):.4f} to {max(accuracies):.4f})",
        f"≥ {required}",
        "yes" if mean(accuracies) >= required else "no",
    ]


def _speed(name: str, recipe: list[Run], ours: list[Run], clock: str, required: int) -> list[str]:
    theirs, seconds = (median(getattr(run, clock) for run in runs) for runs in (recipe, ours))
    return [
        name,
        f"{theirs:.2f} s",
        f"{seconds:.2f} s, {theirs / seconds:.1f}× faster",
        f"≥ {required}× faster",
        "yes" if theirs / seconds >= required else "no",
    ]


if __name__ == "__main__":
    main()
