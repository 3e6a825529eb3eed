"""What all benchmarks share: a real service, timed jobs, peers' environments, and the table."""

import argparse
import hashlib
import os
import platform
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import safetensors.numpy

from potstill import Client, Job, Report, Student, Unreachable
from potstill.sources import Teachers

CHECKOUT = Path(__file__).resolve().parent.parent
CACHE = CHECKOUT / "benchmarks" / ".cache"

_START_SECONDS = 180


@dataclass(frozen=True)
class Service:
    client: Client
    key: str
    pid: int
    """The process that runs the API and the worker. Runners are its descendants."""


@dataclass(frozen=True)
class Result:
    seconds: float
    """From the start of the upload to the end of the student's download."""
    report: Report
    student: Student | None
    """None for a language model."""
    job: Job


def parser(description: str | None) -> argparse.ArgumentParser:
    """A benchmark's command line, with `--data` for the folder of public data sets."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=CHECKOUT.parent / "shared" / "data")
    return arguments


@contextmanager
def service(*options: str, **settings: str) -> Iterator[Service]:
    """An idle `potstill serve OPTIONS` that has run one job. `settings` join its environment."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = secrets.token_urlsafe(32)
    # Without the user's own settings, which could name a real database or bucket.
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("POTSTILL_")}
    with TemporaryDirectory(prefix="potstill-benchmark-") as name:
        folder = Path(name)
        ours = {"POTSTILL_DATA_DIR": str(folder / "data"), "POTSTILL_BOOTSTRAP_KEY": key}
        command = [sys.executable, "-m", "potstill_cli", "serve", "--port", str(port), *options]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, env=inherited | ours | settings, stderr=log) as process,
            Client(f"http://127.0.0.1:{port}", key) as client,
        ):
            try:
                _wait_for_worker(client, process)
                teacher, rows, spec = tiny_job(folder)
                distill(client, teacher, rows, spec=spec)
                yield Service(client, key, process.pid)
            except Exception:
                print((folder / "log").read_text()[-4000:], file=sys.stderr)
                raise
            finally:
                process.terminate()


def distill(
    client: Client,
    teacher: Teachers,
    data: Path,
    *,
    student: Path | None = None,
    eval_data: Path | None = None,
    spec: Mapping[str, Any] | None = None,
    output: Path | None = None,
    cache: bool = False,
) -> Result:
    """One timed job. Its artifacts are kept in `output`, if given.

    Unless `cache` is set, it finds no soft labels and leaves none.
    """
    with TemporaryDirectory(prefix="potstill-benchmark-") as folder:
        started = time.perf_counter()
        job = client.distill(teacher, data, eval_data=eval_data, student=student, spec=spec)
        bundle = client.download(job.id, "student.zip", Path(folder, "student.zip"))
        seconds = time.perf_counter() - started
        loaded = None if job.report and job.report.language else Student(bundle)
    if job.report is None or (job.report.soft_labels.cached_rows and not cache):
        raise RuntimeError(f"{job.id} did not label all its rows itself, so its time is unfair.")
    if output:
        client.download_all(job.id, output)
    if not cache:
        empty_cache(client)
    return Result(seconds, job.report, loaded, job)


@contextmanager
def peak_memory(pid: int, field: str) -> Iterator[list[int]]:
    """The most bytes that the service and its largest descendant held, by a field of /proc."""
    peak, done = [0], threading.Event()

    def held(process: int) -> int:
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{process}/status").read_text()
            return 1024 * int(status.split(f"{field}:")[1].split()[0])
        return 0

    def watch() -> None:
        while not done.wait(0.2):
            below = (held(child.pid) for child in psutil.Process(pid).children(recursive=True))
            peak[0] = max(peak[0], held(pid) + max(below, default=0))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


def empty_cache(client: Client) -> None:
    """Deleting an upload also deletes the soft labels that were made from it."""
    for file in list(client.files()):
        client.delete_file(file.id)


def tiny_job(folder: Path) -> tuple[Path, Path, dict[str, Any]]:
    """A teacher, rows and the other fields of a job that takes next to no time."""
    random = np.random.default_rng(0)
    teacher, rows = folder / "teacher.safetensors", folder / "rows.npy"
    safetensors.numpy.save_file({"weight": random.random((3, 4), np.float32)}, teacher)
    np.save(rows, random.random((64, 4)))
    spec = {
        "teacher": {"architecture": {"name": "mlp", "activation": "relu"}},
        "training": {"epochs": 1, "synthetic_rows": 0},
    }
    return teacher, rows, spec


def run_peer(
    requirements: Sequence[str], script: Path, *arguments: object, base: str = sys.executable
) -> str:
    """Run `script` in an environment that holds only `requirements`, and return its output.

    Peers pin libraries that Potstill needs newer, so each gets its own, built on first use
    from the interpreter `base`.
    """
    folder = CACHE / f"venv-{hashlib.sha256(' '.join(requirements).encode()).hexdigest()[:12]}"
    python, finished = folder / "bin" / "python", folder / "requirements.txt"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if not finished.exists():
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        install = [str(python), "-m", "pip", "install", "--quiet", *requirements]
        subprocess.run(install, check=True, env=environment, stdout=sys.stderr)
        finished.write_text("\n".join(requirements) + "\n")
    # `-P`: a benchmark beside the script must not shadow a library of the same name.
    command = [str(python), "-P", str(script), *map(str, arguments)]
    return subprocess.check_output(command, env=environment, text=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, and under it the hardware that it was measured on."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(f"\nMeasured on {_hardware()}.\n")


def _hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(names, platform.machine())}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, "
        f"Python {platform.python_version()}"
    )


def _wait_for_worker(client: Client, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(Unreachable):
            if any(client.workers()):
                return
        time.sleep(0.1)
    raise RuntimeError("The service did not start.")
