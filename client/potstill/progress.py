"""Shows how a job is going, on stderr."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich import progress
from rich.console import Console

from potstill.errors import PotstillError
from potstill.resources import Job

_REFRESH_SECONDS = 0.25


def console(*, stderr: bool = False) -> Console:
    """Users' text is printed as it is, never read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def shown(look: Callable[[], Job]) -> Iterator[None]:
    """A bar, or without a terminal, one line for each stage."""
    terminal = console(stderr=True)
    is_live = terminal.is_terminal or terminal.is_jupyter
    bar = progress.Progress(
        progress.TextColumn("{task.description:<9}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[eta]}"),
        console=terminal,
        transient=True,
        disable=not is_live,
    )
    row = bar.add_task("queued", total=1, eta="")
    done = threading.Event()

    def follow() -> None:
        said = None
        while not done.wait(_REFRESH_SECONDS):
            with suppress(PotstillError, RuntimeError):  # The main thread reports outages.
                now = look()
                eta = f"about {now.eta_seconds:.0f} s left" if now.eta_seconds else ""
                bar.update(
                    row, description=now.stage or now.status, completed=now.progress, eta=eta
                )
                news = now.waiting_reason or (None if is_live else now.stage)
                if news and news != said and not done.is_set():
                    terminal.print(said := news)

    threading.Thread(target=follow, daemon=True).start()
    try:
        with bar:
            yield
    finally:
        done.set()
