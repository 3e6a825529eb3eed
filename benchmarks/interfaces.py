"""What HTTP, `Client` and the CLI add to the engine, on inputs that no default was tuned on."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import httpx2
import numpy as np
import safetensors.numpy

from benchmarks import contest, embeddings, harness, imagenette
from potstill import Report, Student
from potstill.convert.scikit_learn import from_scikit_learn
from potstill.packing import packed
from potstill.validation import with_files

_QUICK = {"training": {"effort": "quick"}}


@dataclass(frozen=True)
class Work:
    title: str
    teacher: Path
    data: Path
    spec: dict


def main() -> None:
    works = {"table": _table, "array": _array, "text": _text, "images": _images}
    options, jobs, predictions = contest.parser(__doc__, list(works)).parse_args(), [], []
    with harness.service() as service:
        for part in options.parts:
            with contest.scratch() as name:
                work = works[part](options.data, folder := Path(name))
                times = [_beyond(way, service, work, folder) for way in (_http, _client, _cli)]
                engine, added = zip(*times, strict=True)
                jobs.append([work.title, f"{median(engine):.1f}", *(f"{x:.2f}" for x in added)])
                predictions.append([work.title, *_predictions(service, work.data, folder)])
        reads = _reads(service)
    harness.print_table(["Seconds", "The engine", "HTTP adds", "`Client` adds", "CLI adds"], jobs)
    harness.print_table(["Seconds to predict its rows", "`Student`", "CLI"], predictions)
    harness.print_table(["Milliseconds", "HTTP", "`Client`", "CLI"], reads)


def _beyond(way: Callable, service: harness.Service, work: Work, folder: Path) -> tuple:
    """The engine's seconds, and the rest from the files to every artifact on disk."""
    (output := folder / way.__name__).mkdir()
    whole = _seconds(partial(way, service, work, output))
    harness.empty_cache(service.client)
    report = Report.model_validate_json((output / "report.json").read_bytes())
    return (engine := sum(report.seconds.values())), whole - engine


def _http(service: harness.Service, work: Work, output: Path) -> None:
    with _session(service) as http:
        ids = {}
        for role, path in (("teacher", work.teacher), ("transfer_set", work.data)):
            with packed(path) as source, source.open("rb") as file:
                ids[role] = http.post("files", files={"file": file}).json()["id"]
        spec = with_files(work.spec, ids).model_dump(mode="json", exclude_none=True)
        job = "jobs/" + http.post("jobs", json=spec).json()["id"]
        http.get(job, params={"wait": 3600})
        for name in (each["name"] for each in http.get(f"{job}/artifacts").json()["data"]):
            (output / name).write_bytes(http.get(f"{job}/artifacts/{name}").content)


def _client(service: harness.Service, work: Work, output: Path) -> None:
    service.client.distill(work.teacher, work.data, spec=work.spec, output=output)


def _cli(service: harness.Service, work: Work, output: Path) -> None:
    (spec := output.with_name("spec.json")).write_text(json.dumps(work.spec))
    _command(service, "distill", work.teacher, work.data, "--spec", spec, "-o", output)


def _predictions(service: harness.Service, data: Path, folder: Path) -> list[str]:
    student = folder / _cli.__name__ / "student.zip"
    command = partial(_command, service, "predict", student, data, "-o", folder / "answers.npy")
    return [f"{_seconds(way):.2f}" for way in (lambda: Student(student).predict(data), command)]


def _reads(service: harness.Service) -> list[list[str]]:
    client, command = service.client, partial(_command, service, "jobs")
    job = next(client.jobs()).id
    with _session(service) as http:
        ways = {
            "Show a job": (
                lambda: http.get(f"jobs/{job}"),
                lambda: client.job(job),
                lambda: command("show", job),
            ),
            "List the jobs": (
                lambda: http.get("jobs"),
                lambda: list(client.jobs()),
                lambda: command("list"),
            ),
        }
        return [
            [title, *(f"{1000 * median(_seconds(way) for _ in range(5)):.0f}" for way in each)]
            for title, each in ways.items()
        ]


def _session(service: harness.Service) -> httpx2.Client:
    return httpx2.Client(
        base_url=f"{service.client.url}/v1/",
        headers={"Authorization": f"Bearer {service.key}"},
        event_hooks={"response": [httpx2.Response.raise_for_status]},
        timeout=None,
    )


def _command(service: harness.Service, *arguments: object) -> None:
    settings = {"POTSTILL_URL": service.client.url, "POTSTILL_API_KEY": service.key}
    command = [sys.executable, "-m", "potstill_cli", *map(str, arguments)]
    subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _table(data: Path, folder: Path) -> Work:
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    forest = RandomForestClassifier(random_state=0).fit(rows, labels)
    from_scikit_learn(forest, teacher := folder / "forest.onnx", rows)
    rows.to_csv(table := folder / "rows.csv", index=False)
    spec = _QUICK | {"goal": {"min_fidelity": 0.9}}
    return Work("A forest, 569 rows of CSV, with a goal", teacher, table, spec)


def _array(data: Path, folder: Path) -> Work:
    random = np.random.default_rng(0)
    shapes = {"0.weight": (256, 64), "2.weight": (10, 256)}
    weights = {
        name: random.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, teacher := folder / "mlp.safetensors")
    np.save(rows := folder / "rows.npy", random.standard_normal((1_000_000, 64), np.float32))
    spec = _QUICK | {"teacher": {"architecture": {"name": "mlp", "activation": "relu"}}}
    return Work("An MLP, 1M rows in 256 MB", teacher, rows, spec)


def _text(data: Path, folder: Path) -> Work:
    sentences = contest.columns(data / "sst2" / "dev.csv")["text"]
    (rows := folder / "rows.txt").write_text("\n".join(sentences), "utf-8")
    return Work("MiniLM-L6, 872 reviews", contest.downloaded(embeddings.TEACHER), rows, _QUICK)


def _images(data: Path, folder: Path) -> Work:
    teacher, rows = contest.downloaded(imagenette.TEACHER), data / "imagenette" / "test.zip"
    return Work("ResNet-18 with 1,000 classes, 500 images", teacher, rows, _QUICK)


if __name__ == "__main__":
    main()
