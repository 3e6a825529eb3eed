"""Goals and evidence: what a search finds, what it costs, and whether the fallback table holds."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet
from sklearn.datasets import load_digits

from benchmarks import contest, harness, tables, text
from potstill import Client
from potstill_cli import digits
from potstill_engine.evidence.classes import probabilities

_SEEDS = 10
_SENTENCES, _PHRASES = 2000, 8000
_FALLBACK = ["Work", "Calls promised", "Calls made", "Agreement promised", "Fresh rows"]
_QUICK = {"training": {"effort": "quick"}}


def main() -> None:
    options = contest.parser(
        __doc__, ["goal", "control", "cost", "fallback", "phrases"]
    ).parse_args()
    sst2 = options.data / "sst2"
    with harness.service() as service, contest.scratch() as name:
        client, folder = service.client, Path(name)
        files = digits.write(folder)
        bert = contest.downloaded(text.TEACHER), sst2 / "train.csv"
        if "goal" in options.parts:
            header = ["Digits, `min_fidelity: 0.98`", "Median parameters", "Met on test"]
            harness.print_table(header, [_goal(client, files)])
        if "control" in options.parts:
            header = ["Digits, 100 labels", "Control's accuracy", "Student's accuracy"]
            harness.print_table(header, [_control(client, files, folder)])
        if "cost" in options.parts:
            hidden = [[width] for width in (2, 4, 6, 8, 12, 16, 24, 32)]
            widths, cnn = [2, 4, 8, 12, 16, 24, 32, 48], {"student": {"name": "text_cnn"}, **_QUICK}
            rows = [
                ["Digits", *_cost(client, (files.onnx, files.rows), {}, "hidden", hidden, 0.98)],
                ["SST-2, `quick`", *_cost(client, bert, cnn, "width", widths, 0.8)],
            ]
            harness.print_table(["8 sizes", "8 jobs", "A search with a goal", "A sweep"], rows)
        if "fallback" in options.parts:
            letter = tables.prepared("letter", options.data)
            test = pd.read_csv(letter / "test.csv").drop(columns="letter")
            halves = folder / "first.csv", folder / "second.csv"
            test[::2].to_csv(halves[0], index=False)
            test[1::2].to_csv(halves[1], index=False)
            forest = letter / "teacher.onnx", letter / "transfer.csv"
            rows = _fallback(client, "Letter", forest, *halves, folder)
            rows += _fallback(client, "SST-2", bert, sst2 / "test.csv", sst2 / "dev.csv", folder)
            harness.print_table(_FALLBACK, rows)
        if "phrases" in options.parts:
            transfer, *halves = _phrases(sst2, folder)
            rows = _fallback(client, "SST-2 phrases", (bert[0], transfer), *halves, folder)
            harness.print_table(_FALLBACK, rows)


def _phrases(sst2: Path, folder: Path) -> list[Path]:
    """Some sentences to train on, and two large sets of phrases from the other sentences."""
    sentences = pd.read_csv(sst2 / "train.csv")["text"][:_SENTENCES]
    phrases, seen = (
        pd.read_csv(sst2 / "train_phrases.csv.gz")["text"].dropna(),
        "\n".join(sentences),
    )
    unseen = phrases[[phrase not in seen for phrase in phrases]].drop_duplicates()
    unseen = unseen.sample(2 * _PHRASES, random_state=0)
    paths = [folder / f"{name}.csv" for name in ("sentences", "promised", "fresh")]
    for path, rows in zip(paths, (sentences, unseen[::2], unseen[1::2]), strict=True):
        rows.to_csv(path, index=False)
    return paths


def _goal(client: Client, files: digits.Files) -> list[object]:
    reports = []
    for seed in range(_SEEDS):
        spec = {"goal": {"min_fidelity": 0.98}, "training": {"seed": seed}}
        result = harness.distill(client, files.onnx, files.rows, eval_data=files.test, spec=spec)
        reports.append(result.report)
        print(result.report.student.parameters, result.report.fidelity.agreement, flush=True)
    met = sum(bool(report.goal and report.goal.met) for report in reports)
    size = median(report.student.parameters for report in reports)
    return [f"{_SEEDS} seeds", f"{size:,.0f}", f"{met} of {_SEEDS}"]


def _control(client: Client, files: digits.Files, folder: Path) -> list[str]:
    rows, partly_labelled, reports = np.load(files.rows), folder / "some_labels.npz", []
    images, labels = load_digits(return_X_y=True)
    label_of = dict(zip(map(bytes, (images / 16).astype(np.float32)), labels, strict=True))
    for seed in range(5):
        known = np.full(len(rows), -1)
        for index in np.random.default_rng(seed).choice(len(rows), 100, replace=False):
            known[index] = label_of[bytes(rows[index])]
        np.savez(partly_labelled, x=rows, y=known)
        spec = {"student": {"hidden": [16]}, "training": {"seed": seed}}
        spec |= {role: {"label": "y"} for role in ("transfer_set", "eval_set")}
        given = client, files.onnx, partly_labelled
        reports.append(harness.distill(*given, eval_data=files.test, spec=spec).report)
    scores = np.mean([(each.control.accuracy, each.student.accuracy) for each in reports], axis=0)
    return ["Width 16, 5 seeds", *(f"{score:.4f}" for score in scores)]


def _cost(
    client: Client,
    files: tuple[Path, Path],
    spec: dict[str, Any],
    field: str,
    sizes: list[Any],
    fidelity: float,
) -> list[str]:
    def seconds(**fields: object) -> float:
        return harness.distill(client, *files, spec=spec | fields).seconds

    apart = sum(seconds(student=spec.get("student", {}) | {field: size}) for size in sizes)
    sweep = {f"student.{field}": sizes}
    together = seconds(sweep=sweep, goal={"min_fidelity": fidelity}), seconds(sweep=sweep)
    return [f"{apart:.1f} s", *(f"{each:.1f} s, {each / apart:.2f}×" for each in together)]


def _fallback(
    client: Client,
    work: str,
    files: tuple[Path, Path],
    promised_on: Path,
    fresh: Path,
    folder: Path,
) -> list[list[str]]:
    result = harness.distill(client, *files, eval_data=promised_on, spec=_QUICK)
    # The shortest job on the fresh rows gives the teacher's answers to them.
    brief = {"effort": "standard", "epochs": 1, "synthetic_rows": 0, "precision": "fp32"}
    harness.distill(client, files[0], fresh, spec={"training": brief}, output=folder)
    logits = pyarrow.parquet.read_table(folder / "soft_labels.parquet")["logits"].to_pylist()
    ours = result.student.predict(fresh)
    agrees, confidence = ours.argmax(1) == np.argmax(logits, 1), probabilities(ours).max(1)
    return [
        [
            work,
            f"{line.teacher_share:.1%}",
            f"{np.mean(confidence < line.confidence):.1%}",
            f"{line.agreement:.4f}",
            f"{np.mean(agrees | (confidence < line.confidence)):.4f}",
        ]
        for line in result.report.evidence.fallback
    ]


if __name__ == "__main__":
    main()
