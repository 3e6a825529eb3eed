"""What the terminal shows of results."""

import json
from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from potstill.progress import console
from potstill.report import Report


def show_report(report: Report) -> None:
    teacher, student = report.teacher, report.student
    table = Table(
        "", *(Column(name, justify="right") for name in ("Teacher", "Student")), "", box=None
    )

    def compare(title: str, field: str, pattern: str, gain: str = "") -> None:
        values = [getattr(model, field) for model in (teacher, student)]
        if None not in values:
            ratio = values[0] / values[1] if gain and values[1] else 0
            remark = f"{ratio:,.{int(ratio < 10)}f}× {gain}" if ratio > 1 else ""
            table.add_row(title, *map(pattern.format, values), remark)

    compare("Parameters", "parameters", "{:,}", "fewer")
    compare("Bytes", "bytes", "{:,}", "smaller")
    compare("Latency, ms", "latency_ms", "{:.3f}", "faster")
    compare("Accuracy", "accuracy", "{:.4f}")
    compare("Perplexity", "perplexity", "{:.2f}")
    compare("R²", "r2", "{:.4f}")
    out = console()
    out.print(table)
    out.print(f"\n{_fidelity(report)}", soft_wrap=True)
    for each in report.generations or ():
        out.print(f"Generation {each.number}: fidelity {each.fidelity:.4f}")
    if report.goal:
        met = {True: " The goal is met.", False: " The goal is not met.", None: ""}[report.goal.met]
        chosen = json.dumps(report.settings["student"])
        out.print(f"Chose {chosen} of {len(report.goal.trials)} trials.{met}", soft_wrap=True)
    for warning in report.warnings:
        out.print(f"Warning: {_printable(warning.message)}", soft_wrap=True)


def show_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Never wrapped or cut, so that ids can be copied or piped."""
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else _printable(str(cell)) for cell in row))
    out = console()
    out.width = 10_000
    out.print(table)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _fidelity(report: Report) -> str:
    fidelity = report.fidelity
    where = "eval" if report.rows.evaluated_from == "eval_set" else "held-out"
    rows = f"{report.rows.evaluated:,} {where} rows"
    if report.language:
        before = f"{report.language.agreement_before:.4f} before training"
        rows = f"{report.language.tokens:,} {where} tokens, against {before}"
    if fidelity.agreement is not None and fidelity.agreement_interval:
        low, high = fidelity.agreement_interval
        return f"Agreement {fidelity.agreement:.4f} (95%: {low:.4f} to {high:.4f}) on {rows}."
    if fidelity.cosine is not None:
        recall = f"nearest-neighbour recall {fidelity.neighbour_recall:.4f}"
        return f"Cosine to the teacher {fidelity.cosine:.4f} ({recall}) on {rows}."
    return f"R² against the teacher {fidelity.r2:.4f} (RMSE {fidelity.rmse:.4g}) on {rows}."
