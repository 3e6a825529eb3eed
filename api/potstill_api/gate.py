"""What every request passes before a route sees it: the key, and the limits on a body."""

import re
from functools import partial
from itertools import accumulate

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from potstill_api import problems
from potstill_api.batching import Batched
from potstill_models import keys
from potstill_models.backend import Backend
from potstill_models.errors import Forbidden, Invalid, TooLarge, Unauthorized

# A string, or a bracket. The closing quote is optional, which keeps the search linear.
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])', re.DOTALL)
_NESTING = {b"[": 1, b"{": 1, b"]": -1, b"}": -1, b"": 0}


class Gate:
    """Middleware rather than a dependency, because FastAPI reads a body before dependencies run."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend
        self._callers = Batched(partial(keys.callers, backend.database))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                if path.startswith(("/v1", "/metrics")):
                    request.state.caller = caller = await self._authenticate(request)
                    # With the secret, its holder could forge the project's webhooks.
                    reads = request.method in ("GET", "HEAD") and not path.startswith(
                        "/v1/webhook-secret"
                    )
                    if caller.read_only and not reads:
                        raise Forbidden("read_only_key", "This key is read-only.")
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
        if caller := await self._callers.get(key.strip()):
            return caller
        raise Unauthorized("invalid_key", "The API key is unknown or has been revoked.")

    def _limit(self, request: Request, receive: Receive, *, upload: bool) -> Receive:
        # The framework's own limit answers in plain text, without naming the setting.
        settings = self._backend.settings
        setting = "max_upload_bytes" if upload else "max_json_bytes"
        limit = getattr(settings, setting)
        refusal = TooLarge(
            "too_large",
            f"The body is over the limit of {limit:,} bytes (POTSTILL_{setting.upper()}).",
        )
        if int(request.headers.get("Content-Length", 0)) > limit:
            raise refusal
        seen, document = 0, bytearray()

        async def counted() -> Message:
            nonlocal seen
            message = await receive()
            seen += len(message.get("body", b""))
            if seen > limit:
                raise refusal
            if not upload:
                document.extend(message.get("body", b""))
                if not message.get("more_body"):
                    _refuse_deeper(settings.max_json_depth, document)
            return message

        return counted


def _refuse_deeper(limit: int, document: bytearray) -> None:
    """Measured before parsing, since the parser recurses."""
    depths = accumulate(_NESTING[token] for token in _JSON_TOKEN.findall(bytes(document)))
    if any(depth > limit for depth in depths):
        message = f"The JSON nests deeper than the limit of {limit} (POTSTILL_MAX_JSON_DEPTH)."
        raise Invalid("too_deep", message)
