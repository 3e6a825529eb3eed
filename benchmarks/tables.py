"""Tree teachers into MLPs: the default effort's quality, and `quick` beside AutoGluon."""

import json
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from benchmarks import harness, tables_teachers
from benchmarks.tables_teachers import WORKS, Work
from potstill import Client

_PEER = ["autogluon.tabular[lightgbm]==1.6.3", "torch"]
_PEER_PYTHON = "python3.13"  # The latest that AutoGluon supports.
_SOONER = 5


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=WORKS, action="append", help="one data set")
    parser.add_argument("--rows", choices=["quality", "quick"], help="only one of the two tables")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seconds", type=float, default=120)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    works = [(WORKS[name], prepared(name, arguments.data)) for name in arguments.only or WORKS]
    with harness.service() as service:
        client = service.client
        if arguments.rows != "quick":
            header = ["Work", "Teacher", "Student", "Target", "Met", "Fidelity", "Parameters"]
            header += ["Bytes", "Latency (µs)", "Seconds"]
            harness.print_table(header, [_quality_row(client, *work, seeds) for work in works])
        if arguments.rows != "quality":
            header = ["Work", "Peer's teacher", "Peer", "Peer's seconds", "`quick`", "Seconds"]
            header += ["Sooner", f"Peer's score {_SOONER}× sooner"]
            rows = [_quick_row(client, *work, seeds, arguments.peer_seconds) for work in works]
            harness.print_table(header, rows)


def prepared(name: str, data: Path) -> Path:
    folder = harness.CACHE / "tables" / name
    if not (folder / "teacher.onnx").exists():
        tables_teachers.write(WORKS[name], WORKS[name].split(data), folder)
    return folder


def _quality_row(client: Client, work: Work, folder: Path, seeds: range) -> list[str]:
    results = [_distill(client, work, folder, "standard", seed) for seed in seeds]
    score = mean(_score(work, folder, result) for result in results)
    teacher, student = results[0].report.teacher, results[0].report.student
    teacher_score = getattr(teacher, work.metric)
    target = work.target_score(teacher_score)
    fidelities = [result.report.fidelity for result in results]
    return [
        f"{work.title} ({work.metric})",
        f"{teacher_score:.4f}",
        f"{score:.4f}",
        f"≥ {target:.4f}",
        _yes(score >= target),
        f"{mean(each.agreement or each.r2 or 0 for each in fidelities):.4f}",
        f"{teacher.parameters:,} → {student.parameters:,}",
        f"{teacher.bytes:,} → {student.bytes:,}",
        f"{1000 * teacher.latency_ms:.0f} → {1000 * student.latency_ms:.0f}",
        f"{mean(result.seconds for result in results):.1f}",
    ]


def _quick_row(client: Client, work: Work, folder: Path, seeds: range, limit: float) -> list[str]:
    script = Path(__file__).with_name("tables_peer.py")
    ours = [_distill(client, work, folder, "quick", seed) for seed in seeds]
    options = (folder, work.target, work.family, work.metric, 0, limit)
    peer = json.loads(harness.run_peer(_PEER, script, *options, base=_PEER_PYTHON).splitlines()[-1])
    score = mean(_score(work, folder, result) for result in ours)
    seconds = mean(result.seconds for result in ours)
    return [
        f"{work.title} ({work.metric})",
        f"{peer['teacher']:.4f}",
        f"{peer['score']:.4f}",
        f"{peer['seconds']:.1f}",
        f"{score:.4f}",
        f"{seconds:.1f}",
        f"{peer['seconds'] / seconds:.1f}×",
        _yes(score >= peer["score"] and _SOONER * seconds <= peer["seconds"]),
    ]


def _distill(client: Client, work: Work, folder: Path, effort: str, seed: int) -> harness.Result:
    spec = {"eval_set": {"label": work.target}, "training": {"effort": effort, "seed": seed}}
    if work.hidden:
        spec["student"] = {"hidden": work.hidden}
    teacher, rows, test = (folder / name for name in ("teacher.onnx", "transfer.csv", "test.csv"))
    return harness.distill(client, teacher, rows, eval_data=test, spec=spec)


def _score(work: Work, folder: Path, result: harness.Result) -> float:
    """Of the downloaded student, measured here and not taken from the report."""
    test = pd.read_csv(folder / "test.csv")
    outputs = result.student.predict(test.drop(columns=work.target))
    if result.student.labels is None:
        return float(r2_score(test[work.target], outputs))
    chosen = np.array(result.student.labels)[outputs.argmax(axis=1)]
    return float(np.mean(chosen == test[work.target]))


def _yes(met: bool) -> str:
    return "yes" if met else "NO"


if __name__ == "__main__":
    main()
