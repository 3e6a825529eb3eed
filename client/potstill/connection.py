"""Requests to one service: retried while it restarts, and refused with typed errors."""

import time
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic import BaseModel, ValidationError

from potstill import errors, local
from potstill.errors import ApiError, Unreachable
from potstill.resources import Problem

_RETRY_DELAYS = (0.2, 1, 3, 8, 15, 30)
_PASSING = (502, 503, 504)
_ERRORS: dict[int, type[ApiError]] = {
    401: errors.AccessDenied,
    403: errors.AccessDenied,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
    429: errors.QueueFull,
}


class Connection:
    def __init__(self, url: str, key: str) -> None:
        self._url = url
        self._has_answered = False
        try:
            host = httpx2.URL(url).host
        except httpx2.InvalidURL as error:
            raise Unreachable("unreachable", f"{url} is not a URL: {error}.") from None
        self.http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx2.Timeout(120, connect=10),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=host not in local.LOOPBACK,
            event_hooks={"response": [self._check]},
        )

    def request(self, method: str, path: str, **options: Any) -> bytes:
        return self.retrying(lambda: self.http.request(method, path, **options)).content

    def parsed[Model: BaseModel](self, kind: type[Model], content: bytes) -> Model:
        try:
            return kind.model_validate_json(content)
        except ValidationError as error:
            message = f"{self._url} did not answer as this version of Potstill does."
            raise Unreachable("not_potstill", f"{message} Check the address.") from error

    def retrying[Result](
        self, act: Callable[[], Result], advance: Callable[[], int] = int
    ) -> Result:
        """Ride out a restart of a service that has answered before; fail at once otherwise.

        Patience starts afresh whenever `advance` has grown.
        """
        delays, reached = iter(_RETRY_DELAYS), advance()
        while True:
            try:
                return act()
            except (ApiError, httpx2.TransportError) as error:
                if isinstance(error, ApiError) and error.status not in _PASSING:
                    raise
                if advance() > reached:
                    delays, reached = iter(_RETRY_DELAYS), advance()
                if self._has_answered and (delay := next(delays, None)) is not None:
                    time.sleep(delay)
                elif isinstance(error, ApiError):
                    raise
                else:
                    raise Unreachable(
                        "unreachable", f"Cannot reach {self._url}: {error}"
                    ) from error

    def _check(self, response: httpx2.Response) -> None:
        self._has_answered = True
        if response.is_success:
            return
        kind = _ERRORS.get(response.status_code, ApiError)
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            message = f"{response.url} answered {response.status_code} {response.reason_phrase}."
            raise kind(response.status_code, "http_error", message) from None
        raise kind(problem.status, problem.code, problem.detail, problem.param)
