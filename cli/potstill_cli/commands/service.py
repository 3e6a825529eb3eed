"""`serve`, and its parts: `api`, `worker` and `migrate`."""

from __future__ import annotations

import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from potstill import local
from potstill.errors import PotstillError, needs_extra
from potstill_cli import options, parts
from potstill_cli.output import result, wants_json

if TYPE_CHECKING:
    from potstill_models.backend import Backend
    from potstill_worker.runners import Template

_host = click.option("--host", default="127.0.0.1", show_default=True)
_port = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks one."
)
_device = click.option("--device", default="auto", show_default=True, help="auto, cpu or cuda:N.")
_slots = click.option(
    "--slots", type=click.IntRange(min=1), default=1, show_default=True, help="Jobs run at once."
)
_log = logging.getLogger("potstill")


@click.command()
@_host
@_port
@_device
@_slots
@options.as_json
def serve(host: str, port: int, device: str, slots: int) -> None:
    """Migrate, then run the API and one worker."""
    _start_logging()
    with (
        suppress(KeyboardInterrupt),
        parts.start_engine(preload=True) as template,
        parts.opened(migrate=True) as backend,
        _api(backend, host, port),
        _worker(backend, template, device, slots, exposed=host not in local.LOOPBACK) as alive,
    ):
        _wait_while(alive)


@click.command()
@_host
@_port
@options.as_json
def api(host: str, port: int) -> None:
    """Run the HTTP API alone."""
    _start_logging()
    with suppress(KeyboardInterrupt), parts.opened() as backend, _api(backend, host, port):
        from potstill_models import upkeep

        with upkeep.running(backend):  # So that a job is requeued even if its worker was the last.
            _wait_while(lambda: True)


@click.command()
@_device
@_slots
@click.option("--check", is_flag=True, help="Only ask whether this machine has a live worker.")
@options.as_json
def worker(device: str, slots: int, check: bool) -> None:
    """Run a worker on one device. Stopping it hands its jobs back to the queue."""
    if check:
        _check_worker()
        result({"alive": True})
        return
    _start_logging()
    with (
        suppress(KeyboardInterrupt),
        parts.start_engine(preload=True) as template,
        parts.opened() as backend,
        _worker(backend, template, device, slots) as alive,
    ):
        _wait_while(alive)


@click.command()
@options.as_json
def migrate() -> None:
    """Bring the database's schema up to date."""
    with parts.opened(migrate=True):
        result({"current": True}, "The schema is up to date.")


def _start_logging() -> None:
    with needs_extra("server"):
        from potstill_models.logs import JsonFormatter
        from potstill_models.settings import load_settings

    if wants_json():
        os.environ["POTSTILL_LOG_FORMAT"] = "json"
    parts.log_to_stderr(logging.INFO)
    if load_settings().json_logs:
        logging.captureWarnings(True)
        for handler in logging.root.handlers:
            handler.setFormatter(JsonFormatter())


@contextmanager
def _api(backend: Backend, host: str, port: int) -> Iterator[None]:
    with needs_extra("api"):
        from potstill_api.server import serving
        from potstill_models import keys

    settings = backend.settings
    keys.bootstrap(backend.database, settings)
    with serving(backend, host, port) as url:
        _log.info("Serving at %s", url)
        if not settings.embedded:
            yield
            return
        if not settings.bootstrap_key:
            _log.info("The API key is in %s", settings.data_dir / local.KEY_FILE)
        with local.announce(settings.data_dir, url):
            yield


@contextmanager
def _worker(
    backend: Backend, template: Template, device: str, slots: int, *, exposed: bool = False
) -> Iterator[Callable[[], bool]]:
    from potstill_worker.worker import working

    with working(backend, template, device, slots, exposed=exposed) as running:
        _log.info("Worker ready on %s", running.identity.device)
        yield running.alive


def _check_worker() -> None:
    with parts.opened() as backend:
        from potstill_models import workers

        if not workers.alive_on(backend, socket.gethostname()):
            raise PotstillError("no_worker", "No worker is alive on this machine.")


def _wait_while(alive: Callable[[], bool]) -> None:
    while alive():
        time.sleep(0.5)
    raise PotstillError("worker_failed", "The worker stopped; see the log above.")
