"""A worker: a Celery consumer whose one task is to wake up and claim jobs."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import SQLAlchemyError

from potstill import protocol, resources
from potstill.errors import PotstillError
from potstill_models import jobs, leases, sweeper, workers
from potstill_models.backend import Backend
from potstill_models.queue import WAKE_TASK
from potstill_models.tables import new_id, now
from potstill_worker import devices
from potstill_worker.attempt import Attempt, Bench
from potstill_worker.runners import Template
from potstill_worker.scratch import scratch_root

_log = logging.getLogger(__name__)


@contextmanager
def working(backend: Backend, template: Template, device: str, slots: int) -> Iterator["Worker"]:
    """Run a worker in background threads. On leaving, its jobs are handed back to the queue."""
    with scratch_root(backend.settings.folder("scratch")) as scratch:
        machine = _probe(template, scratch)
        threads = max(1, devices.usable_cores() // slots)
        bench = Bench(template, scratch, devices.choose(device, machine.gpus), threads)
        worker = Worker(backend, bench, slots, machine.protections)
        try:
            worker.start()
            yield worker
        finally:
            worker.stop()


class Worker:
    def __init__(self, backend: Backend, bench: Bench, slots: int, protections: list[str]) -> None:
        self._backend = backend
        self._bench = bench
        self._stopping = threading.Event()
        self._attempts: set[Attempt] = set()
        self._changed = threading.Condition()
        self._keeper = threading.Thread(target=self._keep_house, name="sweeper", daemon=True)
        self._consumer = threading.Thread(target=self._consume, name="celery", daemon=True)
        self.identity = resources.Worker(
            id=new_id("worker"),
            hostname=socket.gethostname(),
            device=bench.device,
            queue="cpu" if bench.device == "cpu" else "gpu",
            slots=slots,
            protections=protections,
            jobs=[],
            started_at=now(),
        )

    def start(self) -> None:
        self._keeper.start()
        workers.announce(self._backend, self.identity)

        def wake() -> None:
            self._take_jobs()

        self._backend.queue.celery.task(wake, name=WAKE_TASK, shared=False, lazy=False)
        self._backend.queue.celery.set_default()  # The pool's threads look the task up there.
        self._consumer.start()
        # Nobody rang for the jobs that arrived while no worker was alive.
        for _ in range(self.identity.slots):
            self._backend.queue.ring(self.identity.queue)

    def alive(self) -> bool:
        return self._consumer.is_alive() and self._keeper.is_alive()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            handed_back = len(self._attempts)
            for attempt in self._attempts:
                attempt.interrupt()
            self._changed.wait_for(lambda: not self._attempts)
        self._keeper.join()
        with suppress(SQLAlchemyError):
            workers.retire(self._backend, self.identity.id)
            jobs.ring(self._backend, ["auto"] * handed_back)

    def _consume(self) -> None:
        # Threads, because the work happens in runners; prefork would only add a process to lose.
        self._backend.queue.celery.WorkController(
            hostname=self.identity.id,
            queues=[self.identity.queue],
            pool_cls="threads",
            concurrency=self.identity.slots,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        ).start()

    def _take_jobs(self) -> None:
        try:
            while attempt := self._claim():
                try:
                    attempt.run()
                finally:
                    with self._changed:
                        self._attempts.discard(attempt)
                        self._changed.notify_all()
        except SQLAlchemyError as error:
            _log.warning("The database failed; the sweeper will ring again: %s", error)

    def _claim(self) -> Attempt | None:
        with self._changed:
            if self._stopping.is_set():
                return None
            lease = leases.claim(self._backend, self.identity.id, self.identity.queue)
            if lease is None:
                return None
            attempt = Attempt(lease, self._bench)
            self._attempts.add(attempt)
            return attempt

    def _keep_house(self) -> None:
        while not self._stopping.wait(sweeper.interval(self._backend)):
            try:
                workers.announce(self._backend, self.identity)
                sweeper.sweep(self._backend)
            except Exception as error:
                _log.warning("Could not sweep: %s", error)


def _probe(template: Template, scratch: Path) -> protocol.Machine:
    """Ask a runner, since neither the worker nor the template may touch CUDA."""
    with TemporaryDirectory(dir=scratch) as folder, template.fork() as runner:
        runner.send(protocol.Probe(folder=folder))
        answer = next(runner.messages(), None)
    if not isinstance(answer, protocol.Machine):
        raise PotstillError("engine_failed", "The engine failed to start; see the log above.")
    return answer
