"""Starts the service's parts in this process."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from potstill.errors import PotstillError, needs_extra

if TYPE_CHECKING:
    from potstill.client import Client
    from potstill_models.backend import Backend
    from potstill_models.settings import Settings
    from potstill_worker.runners import Template


def log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for chatty in ("alembic", "celery", "httpx2", "kombu", "uvicorn"):
        logging.getLogger(chatty).setLevel(max(level, logging.WARNING))


def start_engine(settings: Settings | None = None, *, preload: bool = False) -> Template:
    """Call this first: the engine takes seconds to load, while other imports go on here."""
    from importlib.util import find_spec

    with needs_extra("worker"):
        from potstill_models.settings import load_settings
        from potstill_worker.runners import Template

        for package in ("torch", "onnx", "onnxruntime"):
            if find_spec(package) is None:
                raise ModuleNotFoundError(name=package)
    return Template(settings or load_settings(), preload=preload)


@contextmanager
def opened(settings: Settings | None = None, *, migrate: bool = False) -> Iterator[Backend]:
    """The backend, with a current schema. A shared database is migrated only when asked."""
    with needs_extra("server"):
        from sqlalchemy.exc import DBAPIError

        import potstill_migrations
        from potstill_models.backend import Backend
        from potstill_models.settings import load_settings

    backend = Backend(settings or load_settings())
    try:
        if migrate or backend.settings.embedded:
            potstill_migrations.upgrade(backend.database)
        elif not potstill_migrations.is_current(backend.database):
            message = "The database's schema does not match this version. Run `potstill migrate`."
            raise PotstillError("schema_outdated", message)
        yield backend
    except DBAPIError as error:
        raise PotstillError("database_unavailable", f"The database failed: {error.orig}") from None
    finally:
        backend.database.engine.dispose()


@contextmanager
def connected(url: str | None) -> Iterator[Client]:
    """A client of the service that is named or running, or else of one that lasts for the block."""
    from potstill.client import Client, default_url

    url = url or default_url()
    if url:
        with Client(url) as client:
            yield client
        return
    with needs_extra("server", or_else="set POTSTILL_URL to use a service that runs elsewhere"):
        template = start_engine()
    with template, private_service(template) as client:
        yield client


@contextmanager
def private_service(template: Template, settings: Settings | None = None) -> Iterator[Client]:
    """Never announced to other commands, which would lose it when this one ends."""
    from potstill.client import Client

    with needs_extra("server"):
        from potstill_api.server import serving
        from potstill_models import keys
        from potstill_worker.worker import working

    log_to_stderr(logging.WARNING)
    with opened(settings) as backend:
        key = keys.bootstrap(backend.database, backend.settings)
        if key is None:
            message = "POTSTILL_DATABASE_URL is set, so set POTSTILL_URL to that service's address."
            raise PotstillError("no_service", message)
        with (
            serving(backend, "127.0.0.1", 0) as url,
            working(backend, template, "auto", slots=1),
            Client(url, key) as client,
        ):
            yield client
