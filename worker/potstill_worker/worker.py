"""A worker: a Celery consumer whose one task is to wake up and claim jobs."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from celery.worker import state as celery_state
from sqlalchemy.exc import SQLAlchemyError

from potstill import protocol, resources
from potstill.errors import PotstillError, needs_extra
from potstill_models import deliveries, jobs, leases, upkeep, workers
from potstill_models.backend import Backend
from potstill_models.chores import every
from potstill_models.queue import WAKE_TASK, celery_app
from potstill_models.tables import new_id, now
from potstill_worker import devices
from potstill_worker.attempt import Attempt, Bench
from potstill_worker.runners import Template
from potstill_worker.scratch import scratch_root

_PROTECTIONS = {"landlock", "seccomp"}

_log = logging.getLogger(__name__)


@contextmanager
def working(
    backend: Backend, template: Template, device: str, slots: int, *, exposed: bool = False
) -> Iterator[Worker]:
    """Run a worker in background threads. On leaving, its jobs are handed back to the queue.

    `exposed` says that other machines can submit jobs although the stack is embedded.
    """
    settings = backend.settings
    tracking = _tracking(backend)
    with scratch_root(settings.folder("scratch")) as scratch:
        machine = probe(template, scratch)
        if (exposed or not settings.embedded) and not settings.allow_unconfined:
            require_confinement(machine)
        threads = max(1, devices.usable_cores() // slots)
        bench = Bench(template, scratch, devices.choose(device, machine.gpus), threads)
        worker = Worker(backend, bench, slots, machine.protections)
        announce = partial(workers.announce, backend, worker.identity)
        announce()
        try:
            with every(settings.sweep_seconds, announce), upkeep.running(backend), tracking:
                try:
                    worker.start()
                    yield worker
                finally:
                    worker.stop()
        finally:
            with suppress(SQLAlchemyError):
                workers.retire(backend, worker.identity.id)
            # For the jobs handed back, and for any message that this worker took with it.
            jobs.ring(backend, ["auto"] * slots)


class Worker:
    def __init__(self, backend: Backend, bench: Bench, slots: int, protections: list[str]) -> None:
        self._backend = backend
        self._bench = bench
        self._stopping = threading.Event()
        self._attempts: set[Attempt] = set()
        self._changed = threading.Condition()
        self._celery = celery_app(backend.settings)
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
        def wake() -> None:
            self._take_jobs()

        self._celery.task(wake, name=WAKE_TASK, shared=False, lazy=False)
        self._celery.set_default()  # The pool's threads look the task up there.
        celery_state.should_stop = None
        self._consumer.start()
        # Nobody rang for the jobs that arrived while no worker was alive.
        for _ in range(self.identity.slots):
            self._backend.queue.ring(self.identity.queue)

    def alive(self) -> bool:
        return self._consumer.is_alive()

    def stop(self) -> None:
        celery_state.should_stop = 0  # As Celery's own signal handlers do: the exit status.
        with self._changed:
            self._stopping.set()
            for attempt in self._attempts:
                attempt.interrupt()
            self._changed.wait_for(lambda: not self._attempts)
        if self._consumer.is_alive():
            self._consumer.join(5)  # It may be waiting for a broker that is down.

    def _consume(self) -> None:
        # Threads, because the work happens in runners; prefork would only add a process to lose.
        self._celery.WorkController(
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
        except (SQLAlchemyError, OSError) as error:
            _log.warning("The database or the disk failed; the sweeper will ring again: %s", error)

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


def _tracking(backend: Backend) -> AbstractContextManager[None]:
    if not backend.settings.mlflow_url:
        return nullcontext()
    with needs_extra("mlflow"):
        from potstill_worker import tracking
    return deliveries.sending(backend, tracking.TARGET)


def require_confinement(machine: protocol.Machine) -> None:
    if missing := sorted(_PROTECTIONS.difference(machine.protections)):
        raise PotstillError(
            "unconfined",
            f"This system cannot confine runners: it lacks {' and '.join(missing)}. Use Linux "
            "5.13 or later with Landlock enabled, or, if you trust everyone who has a key, set "
            "POTSTILL_ALLOW_UNCONFINED=true.",
        )


def probe(template: Template, scratch: Path) -> protocol.Machine:
    """Ask a runner, since neither the worker nor the template may touch CUDA."""
    with TemporaryDirectory(dir=scratch) as folder, template.fork() as runner:
        runner.send(protocol.Probe(folder=folder))
        answer = next(runner.messages(), None)
    if not isinstance(answer, protocol.Machine):
        raise PotstillError("engine_failed", "The engine failed to start; see the log above.")
    return answer
