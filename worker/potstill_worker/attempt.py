"""One attempt at one job: inputs in, a runner supervised, one outcome recorded."""

import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from sqlalchemy.exc import OperationalError

from potstill import protocol
from potstill.errors import InputError
from potstill.limits import Limits
from potstill.resources import JobError
from potstill.validation import parse_spec
from potstill_models.leases import Lease, LeaseLost
from potstill_models.store import StoreError
from potstill_worker.courier import Courier
from potstill_worker.heartbeat import Heartbeat
from potstill_worker.runners import Runner, Template

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    """What a worker gives each attempt."""

    template: Template
    scratch: Path
    device: str
    threads: int


class _Interrupted(Exception):
    pass


class _Setback(Exception):
    """Something other than the job's input went wrong, so another attempt may succeed."""

    def __init__(self, code: str, message: str) -> None:
        self.error = JobError(code=code, message=message)


class Attempt:
    def __init__(self, lease: Lease, bench: Bench) -> None:
        self._lease = lease
        self._bench = bench
        self._runner: Runner | None = None
        self._interrupted = False

    def interrupt(self) -> None:
        """From any thread: stop soon, and hand the job back if it is still ours."""
        self._interrupted = True
        if self._runner:
            self._runner.kill()

    def run(self) -> None:
        lease = self._lease
        _log.info("%s: attempt %d started", lease.job_id, lease.attempt)
        with TemporaryDirectory(dir=self._bench.scratch, ignore_cleanup_errors=True) as folder:
            courier = Courier(lease, Path(folder), self._check_wanted)
            try:
                outcome = self._settle(courier, folder)
            except LeaseLost:
                outcome = "dropped: the job was cancelled, deleted or taken over"
                self._clean_up_after_loss(courier)
        _log.info("%s: attempt %d %s", lease.job_id, lease.attempt, outcome)

    def _settle(self, courier: Courier, folder: str) -> str:
        lease = self._lease
        heartbeat = Heartbeat(lease, on_lost=self.interrupt)
        try:
            with heartbeat:
                result = self._work(courier, heartbeat, folder)
                artifacts = self._guarded(lambda: courier.store_artifacts(result.artifacts))
        except _Interrupted:
            self._persist(lambda: lease.hand_back("The worker was shut down."))
            return "handed back"
        except InputError as refusal:
            error = JobError(code=refusal.code, message=refusal.message, param=refusal.param)
            self._persist(lambda: lease.fail(heartbeat.unsaved, error))
            courier.drop_job()
            return f"failed: {error.code}"
        except _Setback as setback:
            error = setback.error
            if self._persist(lambda: lease.retry(error)):
                courier.drop_attempt()
            else:
                courier.drop_job()
            return f"was lost: {error.message}"
        self._persist(lambda: lease.succeed(heartbeat.unsaved, result.report, artifacts))
        courier.drop_checkpoint()
        return "succeeded"

    def _work(self, courier: Courier, heartbeat: Heartbeat, folder: str) -> protocol.Succeeded:
        order = protocol.Order(
            job_id=self._lease.job_id,
            spec=parse_spec(self._lease.spec),
            inputs={
                row.role: protocol.InputFile(filename=row.filename, sha256=row.sha256)
                for row in self._lease.inputs
            },
            folder=folder,
            device=self._bench.device,
            threads=self._bench.threads,
            limits=Limits.model_validate(self._lease.backend.settings.model_dump()),
        )
        with self._bench.template.fork() as runner:
            self._runner = runner
            self._guarded(courier.fetch_inputs)
            runner.send(order)
            result = self._guarded(lambda: self._attend(runner, courier, heartbeat))
        if result is None:
            self._check_wanted()
            raise _Setback("runner_died", _obituary(runner.exit_code))
        return result

    def _attend(
        self, runner: Runner, courier: Courier, heartbeat: Heartbeat
    ) -> protocol.Succeeded | None:
        for message in runner.messages():
            match message:
                case protocol.Progress() | protocol.Measured():
                    heartbeat.unsaved.append(message)
                case protocol.WantShard():
                    courier.fetch_shard(message)
                    runner.send()
                case protocol.WroteShard():
                    courier.store_shard(message)
                case protocol.WroteCheckpoint():
                    courier.store_checkpoint()
                case protocol.Succeeded():
                    return message
                case protocol.Failed():
                    raise InputError(message.code, message.message, message.param)
        return None

    def _guarded(self, step: Callable[[], Result]) -> Result:
        """Translate what storage, the disk or a misbehaving runner can raise."""
        self._check_wanted()
        try:
            return step()
        except (StoreError, OSError, ValueError) as error:
            _log.error("%s: %r", self._lease.job_id, error)
            if isinstance(error, StoreError):
                raise _Setback("storage_unavailable", "The object store failed.") from error
            if isinstance(error, OSError):
                reason = error.strerror or "a stored object is missing"
                raise _Setback(
                    "io_error", f"The worker could not copy a file: {reason}."
                ) from error
            raise _Setback("runner_misbehaved", "The runner sent something invalid.") from error

    def _check_wanted(self) -> None:
        if self._interrupted:
            raise _Interrupted

    def _persist(self, write: Callable[[], Result]) -> Result:
        """Retry a final write through a database outage, for as long as the lease could last."""
        deadline = time.monotonic() + self._lease.backend.settings.lease_seconds
        while True:
            try:
                return write()
            except OperationalError:
                if self._interrupted or time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def _clean_up_after_loss(self, courier: Courier) -> None:
        status, attempt = self._lease.current_state()
        if status in (None, "cancelled", "failed"):
            courier.drop_job()
        elif (status, attempt) != ("succeeded", self._lease.attempt):
            # Otherwise our own commit went through and only its acknowledgement was lost.
            courier.drop_attempt()


def _obituary(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "The runner was killed, most likely for running out of memory."
    if exit_code is not None and exit_code < 0:
        return f"The runner crashed ({signal.strsignal(-exit_code)})."
    return "The runner ended without a result."
