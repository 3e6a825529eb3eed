"""What the benchmarks for text, images and embeddings share: seeds, peers and result rows."""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import harness
from potstill import Client, Report, Student, hub

HEADER = ("Work", "Score", "Each seed", "Parameters", "Seconds", "Sooner than the peer")


@dataclass(frozen=True)
class Row:
    work: str
    scores: list[float]
    parameters: int
    seconds: float

    def cells(self, peer: Row | None) -> tuple[object, ...]:
        sooner = f"{peer.seconds / self.seconds:.1f}×" if peer and peer is not self else ""
        each = ", ".join(f"{score:.4f}" for score in self.scores)
        score = f"{mean(self.scores):.4f}"
        return self.work, score, each, f"{self.parameters:,}", f"{self.seconds:.1f}", sooner


def parser(description: str | None, parts: Sequence[str]) -> argparse.ArgumentParser:
    arguments = harness.parser(description)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--seeds", type=int, default=3)
    return arguments


def ours(
    client: Client,
    work: str,
    files: tuple[Path, Path],
    spec: Mapping[str, Any],
    score: Callable[[Student], float],
    seeds: int,
) -> Row:
    """The mean score of several jobs, and their time from upload to download.

    Only jobs with an empty label cache are timed: every one at `quick`, and otherwise the first.
    """
    scores, seconds, reports = [], [], list[Report]()
    cache = spec.get("training", {}).get("effort") != "quick"
    for seed in range(seeds):
        seeded = {**spec, "training": {**spec.get("training", {}), "seed": seed}}
        result = harness.distill(client, *files, spec=seeded, cache=cache)
        scores.append(score(result.student))
        seconds += [] if result.report.soft_labels.cached_rows else [result.seconds]
        reports.append(result.report)
        print(f"{work}, seed {seed}: {scores[-1]:.4f}", result.report.seconds, flush=True)
    harness.empty_cache(client)
    teacher, student = reports[0].teacher, reports[0].student
    print(
        f"{teacher.parameters / student.parameters:.1f}× fewer parameters, "
        f"{teacher.latency_ms / student.latency_ms:.1f}× lower latency"
    )
    return Row(work, scores, student.parameters, mean(seconds))


def peer(work: str, requirements: Sequence[str] | None, script: str, *arguments: object) -> Row:
    """A peer's script ends with a line of JSON. Its time leaves out imports and scoring.

    Without `requirements` it is no library, and runs in this environment.
    """
    path = Path(__file__).parent / "peers" / script
    if requirements:
        output = harness.run_peer(requirements, path, *arguments)
    else:
        output = subprocess.check_output([sys.executable, path, *map(str, arguments)], text=True)
    result = json.loads(output.splitlines()[-1])
    print(work, result, flush=True)
    return Row(work, [result["score"]], result["parameters"], result["seconds"])


def show(rows: Sequence[Row], against: Row | None) -> None:
    harness.print_table(HEADER, [row.cells(against) for row in rows])


def columns(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def downloaded(name: str) -> Path:
    """A hub model as a folder, so that it is uploaded, and its download is not timed."""
    return hub.fetch(name, None).folder


def scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="potstill-benchmark-")
