"""Gives each request an id, a line in the log, and its place in the metrics."""

import logging
import re
import secrets
import threading
import time
from http import HTTPMethod

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from potstill_models import counters, logs
from potstill_models.backend import Backend

HEADER = "X-Request-ID"
_QUIET = ("/healthz", "/readyz", "/metrics")

_log = logging.getLogger("potstill.requests")


class RequestCounts:
    """Kept here for a moment, so that a request costs no write."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._tally = counters.Tally()

    def add(self, method: str, route: str, status: int, seconds: float) -> None:
        with self._lock:
            self._tally.count(counters.REQUESTS, method, route, str(status))
            self._tally.observe(counters.REQUEST_SECONDS, seconds, method, route)

    def flush(self) -> None:
        with self._flushing:
            with self._lock:
                taken, self._tally = self._tally, counters.Tally()
            try:
                if taken.amounts:
                    with self._backend.database.write() as session:
                        taken.add_to(session)
            except Exception:
                with self._lock:  # Those of an outage are the ones most worth keeping.
                    for series, amount in taken.amounts.items():
                        self._tally.amounts[series] += amount
                raise


class Observer:
    def __init__(self, app: ASGIApp, counts: RequestCounts, *, log_reads: bool) -> None:
        self._app = app
        self._counts = counts
        self._log_reads = log_reads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get(HEADER, "")
        request_id = (
            given if re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", given) else secrets.token_hex(12)
        )
        started, status, location = time.perf_counter(), 500, ""

        async def tagged(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers[HEADER] = request_id
                status, location = message["status"], headers.get("Location", "")
            await send(message)

        with logs.about(request_id=request_id, **_job_in(scope["path"])):
            try:
                return await self._app(scope, receive, tagged)
            finally:
                self._note(scope, status, time.perf_counter() - started, location)

    def _note(self, scope: Scope, status: int, seconds: float, location: str) -> None:
        # Only values from a closed set, or anybody could make series without end.
        method = scope["method"] if scope["method"] in HTTPMethod else "other"
        route = getattr(scope.get("route"), "path", "none")
        self._counts.add(method, route, status, seconds)
        if status < 400 and (route in _QUIET or (method == "GET" and not self._log_reads)):
            return
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
        with logs.about(**fields, **_job_in(location)):
            _log.info("%s %s answered %d", method, route, status)


def _job_in(path: str) -> dict[str, str]:
    found = re.search(r"/v1/jobs/(job_[0-9a-f]{1,64})\b", path)
    return {"job_id": found[1]} if found else {}
