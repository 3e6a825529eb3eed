"""What the terminal shows of a job. Progress goes to stderr, and results to stdout."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from potstill.client import Client
from potstill.errors import PotstillError
from potstill.report import Report
from potstill.resources import Job

_REFRESH_SECONDS = 0.25


def console(*, stderr: bool = False) -> Console:
    """Users' text is printed as it is, never read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bar(client: Client, job: Job) -> Iterator[None]:
    """Show how the job is going. Without a terminal, one line for each stage."""
    terminal = console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description:<9}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[eta]}"),
        console=terminal,
        transient=True,
        disable=not terminal.is_terminal,
    )
    row = bar.add_task("queued", total=1, eta="")
    done = threading.Event()

    def follow() -> None:
        said = None
        while not done.wait(_REFRESH_SECONDS):
            with suppress(PotstillError, RuntimeError):  # The main thread reports outages.
                now = client.job(job.id)
                eta = f"about {now.eta_seconds:.0f} s left" if now.eta_seconds else ""
                bar.update(
                    row, description=now.stage or now.status, completed=now.progress, eta=eta
                )
                news = now.waiting_reason or (None if terminal.is_terminal else now.stage)
                if news and news != said and not done.is_set():
                    terminal.print(said := news)

    threading.Thread(target=follow, daemon=True).start()
    try:
        with bar:
            yield
    finally:
        done.set()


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
