"""What the service adds to the engine, and how it does with many short jobs and with two slots."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks import contest, harness
from potstill import Client
from potstill.validation import with_files
from potstill_cli import digits
from potstill_engine import standalone

_SHORT = {"student": {"hidden": [16]}, "training": {"effort": "quick"}}


def main() -> None:
    parts = {"overhead": _overhead, "short": _short_jobs, "workers": _workers}
    options = contest.parser(__doc__, list(parts)).parse_args()
    with contest.scratch() as folder:
        files = digits.write(Path(folder))
        harness.print_table(
            ["What", "Against", "Potstill", "Ratio"], [parts[p](files) for p in options.parts]
        )


def _overhead(files: digits.Files) -> list[str]:
    """In turns, against the same engine in this process, which has already loaded its libraries."""
    spec, inputs = {"training": {"effort": "thorough", "epochs": 36}}, (files.onnx, files.rows)

    def bare(fields: dict) -> float:
        with contest.scratch() as folder:
            started = time.perf_counter()
            named = dict(zip(("teacher", "transfer_set"), inputs, strict=True))
            standalone.distill(
                Path(folder), named, fields, threads=len(psutil.Process().cpu_affinity())
            )
            return time.perf_counter() - started

    bare(_SHORT)
    with harness.service() as service:
        pairs = [
            (bare(spec), harness.distill(service.client, *inputs, spec=spec)) for _ in range(2)
        ]
    engine = median(seconds for seconds, _ in pairs)
    whole = median(job.seconds for _, job in pairs)
    # Within one job, where a change in the machine's speed cannot hide it.
    outside = median(job.seconds - sum(job.report.seconds.values()) for _, job in pairs)
    return [
        "A long job, against the bare engine",
        f"{engine:.1f} s",
        f"{whole:.1f} s, of which {outside:.2f} s outside the engine's stages",
        f"{whole / engine - 1:+.1%}; {outside / (whole - outside):+.1%}",
    ]


def _short_jobs(files: digits.Files) -> list[str]:
    script, times = Path(__file__).with_name("digits_recipe.py"), []
    for _ in range(3):
        started = time.perf_counter()
        arguments = files.state_dict, files.rows, files.onnx.with_name("recipe.onnx")
        subprocess.run([sys.executable, "-P", script, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    with harness.service() as service:
        ours, theirs = _jobs_a_minute(service.client, files, 100), 60 / median(times)
    return [
        "Jobs a minute, against the recipe",
        f"{theirs:.1f}",
        f"{ours:.0f}",
        f"{ours / theirs:.1f}×",
    ]


def _workers(files: digits.Files) -> list[str]:
    """These students train on one thread, however many cores a slot has."""
    rates = []
    for slots in ("1", "2"):
        with harness.service("--slots", slots) as service:
            rates.append(_jobs_a_minute(service.client, files, 12 * int(slots), epochs=100))
    return [
        "Jobs a minute, two slots against one",
        *(f"{x:.1f}" for x in rates),
        f"{rates[1] / rates[0]:.2f}×",
    ]


def _jobs_a_minute(client: Client, files: digits.Files, count: int, **training: int) -> float:
    """With uploads and downloads. The jobs differ in their seed, and share soft labels."""
    started = time.perf_counter()
    ids = {"teacher": client.upload(files.onnx).id, "transfer_set": client.upload(files.rows).id}
    specs = (
        _SHORT | {"training": _SHORT["training"] | training | {"seed": n}} for n in range(count)
    )
    for job in [client.submit(with_files(spec, ids)) for spec in specs]:
        client.download(
            client.result(job.id).id, "student.zip", files.onnx.with_name("student.zip")
        )
    return 60 * count / (time.perf_counter() - started)


if __name__ == "__main__":
    main()
