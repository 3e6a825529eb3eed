"""What every request passes before a route sees it: the key, and a limit on the body."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from potstill_api import problems
from potstill_models import keys
from potstill_models.backend import Backend
from potstill_models.errors import Invalid, TooLarge, Unauthorized

MAX_JSON_BYTES = 1 << 20


class Gate:
    """Middleware rather than a dependency, because FastAPI reads a body before dependencies run."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                if path.startswith(("/v1", "/metrics")):
                    request.state.caller = await self._authenticate(request)
                if "\0" in path or b"%00" in scope["query_string"]:
                    raise Invalid("invalid_request", "The URL contains a NUL character.")
                receive = self._limit(request, receive, upload=path == "/v1/files")
            except problems.EXPECTED as error:
                return await problems.respond(request, error)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _authenticate(self, request: Request) -> keys.Caller:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise Unauthorized("missing_key", "Send your API key as `Authorization: Bearer KEY`.")
        return await run_in_threadpool(keys.authenticate, self._backend.database, key.strip())

    def _limit(self, request: Request, receive: Receive, *, upload: bool) -> Receive:
        # The framework's own limit answers in plain text, without naming the setting.
        limit = self._backend.settings.max_upload_bytes if upload else MAX_JSON_BYTES
        setting = " (POTSTILL_MAX_UPLOAD_BYTES)" if upload else ""
        refusal = TooLarge("too_large", f"The body is over the limit of {limit:,} bytes{setting}.")
        if int(request.headers.get("Content-Length", 0)) > limit:
            raise refusal
        seen = 0

        async def counted() -> Message:
            nonlocal seen
            message = await receive()
            seen += len(message.get("body", b""))
            if seen > limit:
                raise refusal
            return message

        return counted
