"""Lets requests that arrive together share one query and one trip to a thread."""

import asyncio
from collections.abc import Callable, Collection, Mapping

from starlette.concurrency import run_in_threadpool

_MOST_KEYS = 500


class Batched[Key, Value]:
    """Nothing is cached: each answer comes from a query that began after it was asked for."""

    def __init__(self, fetch: Callable[[Collection[Key]], Mapping[Key, Value]]) -> None:
        self._fetch = fetch
        self._waiting: list[tuple[Key, asyncio.Future[Value | None]]] = []
        self._fetching: asyncio.Task[None] | None = None

    async def get(self, key: Key) -> Value | None:
        answer: asyncio.Future[Value | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((key, answer))
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch_all())
        return await answer

    async def _fetch_all(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting[:_MOST_KEYS], self._waiting[_MOST_KEYS:]
            try:
                found, failure = await run_in_threadpool(self._fetch, {k for k, _ in taken}), None
            except Exception as error:
                found, failure = {}, error
            for key, answer in taken:
                if answer.cancelled():
                    continue
                if failure:
                    answer.set_exception(failure)
                else:
                    answer.set_result(found.get(key))
