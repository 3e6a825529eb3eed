"""Every error leaves as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from potstill.resources import Problem
from potstill.validation import explain
from potstill_models.database import DATABASE_DOWN
from potstill_models.errors import Refusal, brief, is_disk_full
from potstill_models.store import StoreError

MEDIA_TYPE = "application/problem+json"
EXPECTED = (
    Refusal,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    StoreError,
    *DATABASE_DOWN,
)
_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused. `detail` names the cause.", "content": _PROBLEM},
    "503": {"description": "The database or the store is down. Try again.", "content": _PROBLEM},
    "507": {"description": "The service's disk is full.", "content": _PROBLEM},
}

_log = logging.getLogger(__name__)


def install(app: FastAPI) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, respond)
    document = app.openapi

    def with_problem() -> dict[str, Any]:
        (schema := document())["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        return schema

    app.openapi = with_problem  # type: ignore[method-assign]


def respond(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return problem(error.status, error.code, error.message, error.param)
        case RequestValidationError():
            return _invalid(request, error)
        case HTTPException(__cause__=Refusal() as refusal):
            return respond(request, refusal)  # FastAPI wraps whatever a body read raises.
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return problem(error.status_code, code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return problem(400, "incomplete_body", "The connection closed before the body ended.")
    if isinstance(error, (StoreError, *DATABASE_DOWN)):
        part = "storage" if isinstance(error, StoreError) else "database"
        _log.error("The %s failed: %s", part, brief(error))
        if is_disk_full(error):
            detail = f"The disk that holds the {part} is full. Delete files or jobs, or add space."
            return problem(507, "disk_full", detail)
        return problem(503, f"{part}_unavailable", f"The {part} is unavailable. Try again shortly.")
    return problem(500, "internal_error", "Something went wrong. The service's log has the cause.")


def problem(
    status: int,
    code: str,
    detail: str,
    param: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        detail=detail.encode(errors="replace").decode(),  # JSON input can hold lone surrogates.
        param=param and param.encode(errors="replace").decode(),
    )
    standard = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status, {})
    return Response(body.model_dump_json(), status, {**standard, **(headers or {})}, MEDIA_TYPE)


def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        detail = f"The body is not JSON: {first['ctx']['error']} at character {first['loc'][-1]}."
        return problem(422, "invalid_json", detail)
    if isinstance(error.body, bytes):
        detail = "Send the spec with the header `Content-Type: application/json`."
        return problem(415, "unsupported_media_type", detail)
    # The first step of each location is only "body", "query" or "header".
    refusal = explain({**e, "loc": e["loc"][1:] or e["loc"]} for e in error.errors())
    return problem(422, refusal.code, refusal.message, refusal.param)
