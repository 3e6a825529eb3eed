"""Lets any number of requests wait on jobs without holding a thread or a connection each."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from starlette.concurrency import run_in_threadpool

from potstill.resources import Job
from potstill_api.batching import Batched
from potstill_models import jobs
from potstill_models.backend import Backend
from potstill_models.errors import NotFound

_POLL_SECONDS = 0.02


@dataclass(eq=False)
class _Waiter:
    job_id: str
    satisfied: Callable[[int], bool]
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Watcher:
    """One query serves every waiter, and none runs while nobody waits."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waiters: set[_Waiter] = set()
        self._polling: asyncio.Task[None] | None = None
        self._jobs = Batched(partial(jobs.several, backend))
        self.closing = False

    async def job(self, project_id: str, job_id: str) -> Job:
        if job := await self._jobs.get((project_id, job_id)):
            return job
        raise NotFound("job", job_id)

    async def until_ended(self, job_id: str, seconds: float) -> None:
        await self._wait(_Waiter(job_id, lambda _: False), seconds)

    async def until_event_after(self, job_id: str, event_id: int, seconds: float) -> None:
        await self._wait(_Waiter(job_id, lambda newest: newest > event_id), seconds)

    async def _wait(self, waiter: _Waiter, seconds: float) -> None:
        self._waiters.add(waiter)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            await asyncio.wait_for(waiter.woken.wait(), seconds)
        except TimeoutError:
            return
        finally:
            self._waiters.discard(waiter)

    async def _poll(self) -> None:
        while self._waiters:
            waiters = list(self._waiters)
            ids = {waiter.job_id for waiter in waiters}
            try:
                versions = await run_in_threadpool(jobs.versions, self._backend, ids)
            except Exception:
                versions = {}  # Everyone wakes and meets the outage in their own request.
            for waiter in waiters:
                newest, ended = versions.get(waiter.job_id, (0, True))
                if ended or self.closing or waiter.satisfied(newest):
                    waiter.woken.set()
            await asyncio.sleep(_POLL_SECONDS * (1 + len(ids) / 100))
