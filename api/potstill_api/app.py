"""Puts the application together."""

from fastapi import APIRouter, FastAPI, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

import potstill
from potstill_api import problems
from potstill_api.gate import Gate
from potstill_api.observer import Observer, RequestCounts
from potstill_api.routes import artifacts, console, events, files, jobs, operations, webhooks
from potstill_api.watcher import Watcher
from potstill_models.backend import Backend

_DESCRIPTION = """
Upload a teacher and unlabelled data with `POST /v1/files`, submit them with `POST /v1/jobs`, wait
with `GET /v1/jobs/{id}?wait=60`, then download `student.zip`.
"""


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="Potstill",
        version=potstill.__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        generate_unique_id_function=_operation_id,
    )
    app.state.backend = backend
    app.state.watcher = Watcher(backend)
    app.add_middleware(Gate, backend=backend)
    app.state.requests = RequestCounts(backend)
    app.add_middleware(Observer, counts=app.state.requests, log_reads=backend.settings.json_logs)
    problems.install(app)

    # `Gate` checks the key; this dependency only puts it into the OpenAPI document.
    keyed = APIRouter(
        dependencies=[Security(HTTPBearer(auto_error=False))], responses=problems.DOCUMENTED
    )
    for routes in (files, jobs, events, artifacts, webhooks, operations):
        keyed.include_router(routes.router)
    app.include_router(keyed)
    app.include_router(operations.probes)
    app.include_router(console.router)
    return app


def _operation_id(route: APIRoute) -> str:
    return route.name
