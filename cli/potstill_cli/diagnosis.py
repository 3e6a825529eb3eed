"""What `potstill doctor` looks at. It changes nothing that lasts."""

import os
import platform
import secrets
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

import potstill
from potstill.client import Client, default_url
from potstill.errors import PotstillError, needs_extra
from potstill_cli import parts

if TYPE_CHECKING:
    from potstill_models.backend import Backend

_EXTRAS = {
    "predict": "onnxruntime",
    "api": "fastapi",
    "worker": "timm",
    "convert": "skl2onnx",
    "mlflow": "mlflow",
}
_LEAST_FREE_BYTES = 5 << 30


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "fault"]
    detail: str


class _Doubt(Exception):
    """Worth knowing, though jobs can still run."""


def findings(url: str | None) -> Iterator[Finding]:
    extras = [extra for extra, module in _EXTRAS.items() if find_spec(module)]
    versions = f"Potstill {potstill.__version__} on Python {platform.python_version()}"
    yield Finding("install", "ok", f"{versions}. Extras: {', '.join(extras) or 'none'}.")
    is_client = bool(url or os.environ.get("POTSTILL_URL"))
    hosts = find_spec("sqlalchemy") and ("POTSTILL_DATABASE_URL" in os.environ or not is_client)
    if (url := url or default_url()) or not hosts:
        yield _tried("service", partial(_service, url))
    if hosts:
        yield from _host(runs_jobs="worker" in extras)


def _host(*, runs_jobs: bool) -> Iterator[Finding]:
    from potstill_models.backend import Backend
    from potstill_models.settings import load_settings

    try:
        backend = Backend(load_settings())
    except Exception as error:
        yield Finding("settings", "fault", _reason(error))
        return
    checks = {"database": _database, "broker": _broker, "storage": _storage, "disk": _disk}
    checks |= {"runner": _runner} if runs_jobs else {}
    checks |= {"mlflow": _mlflow} if backend.settings.mlflow_url and runs_jobs else {}
    yield Finding("settings", "ok", "Embedded." if backend.settings.embedded else "Production.")
    yield from (_tried(name, partial(check, backend)) for name, check in checks.items())
    backend.database.engine.dispose()


def _tried(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except Exception as error:
        return Finding(name, "warning" if isinstance(error, _Doubt) else "fault", _reason(error))


def _reason(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0] or type(error).__name__


def _service(url: str | None) -> str:
    with Client(url) as client:
        next(client.jobs(status="running"), None)
        return f"{client.url} answers, and accepts the key."


def _database(backend: Backend) -> str:
    import potstill_migrations
    from potstill_models import workers

    if not potstill_migrations.is_current(backend.database):
        if backend.settings.embedded:
            return "`potstill serve` will set up its schema."
        raise PotstillError(
            "schema_outdated", "The schema is not this version's. Run `potstill migrate`."
        )
    with backend.database.read() as session:
        alive = workers.live_queues(session).total()
    if not (alive or backend.settings.embedded):
        raise _Doubt("The schema is current, but no worker is alive. Start `potstill worker`.")
    return f"The schema is current. Live workers: {alive}."


def _broker(backend: Backend) -> str:
    backend.queue.check()
    return "It answers."


def _storage(backend: Backend) -> str:
    key, content = f"doctor/{secrets.token_hex(8)}", secrets.token_bytes(16)
    backend.store.put(key, BytesIO(content))
    stored = b"".join(backend.store.get(key))
    backend.store.delete(key)
    if stored != content:
        raise PotstillError("storage_damaged", "An object came back changed.")
    return "It writes, reads and deletes."


def _disk(backend: Backend) -> str:
    free = shutil.disk_usage(folder := backend.settings.folder()).free
    message = f"{free / 2**30:,.1f} GiB free in {folder}."
    if free < _LEAST_FREE_BYTES:
        raise _Doubt(f"Only {message} A job needs several times its inputs.")
    return message


def _runner(backend: Backend) -> str:
    from potstill_worker import devices, worker

    with parts.start_engine(backend.settings) as template, TemporaryDirectory() as scratch:
        machine = worker.probe(template, Path(scratch))
    try:
        worker.require_confinement(machine)
    except PotstillError as error:
        if backend.settings.embedded or backend.settings.allow_unconfined:
            raise _Doubt(error.message) from None
        raise
    return f"It starts, confined. Cores: {devices.usable_cores()}. GPUs: {machine.gpus}."


def _mlflow(backend: Backend) -> str:
    with needs_extra("mlflow"):
        from potstill_worker import tracking
    try:
        tracking.check(backend)
    except Exception as error:
        raise _Doubt(f"Jobs will be copied once it answers: {_reason(error)}") from None
    return "It answers."
