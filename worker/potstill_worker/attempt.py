"""One attempt at one job: inputs in, a runner supervised, one outcome recorded."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from potstill import hub, protocol
from potstill.errors import InputError
from potstill.limits import Limits
from potstill.resources import JobError
from potstill.validation import parse_spec
from potstill_models import logs
from potstill_models.database import DATABASE_DOWN
from potstill_models.errors import brief, is_disk_full
from potstill_models.leases import OUT_OF_MEMORY, Lease, LeaseLost
from potstill_models.store import StoreError
from potstill_worker.courier import Courier
from potstill_worker.heartbeat import Heartbeat
from potstill_worker.runners import Runner, Template
from potstill_worker.setbacks import Interrupted, Setback

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    """What a worker gives each attempt."""

    template: Template
    scratch: Path
    device: str
    threads: int


class Attempt:
    def __init__(self, lease: Lease, bench: Bench) -> None:
        self._lease = lease
        self._bench = bench
        self._settings = lease.backend.settings
        self._runner: Runner | None = None
        self._interrupted = threading.Event()
        self._deadline = time.monotonic() + self._settings.max_runner_seconds

    def interrupt(self) -> None:
        """From any thread: stop soon, and hand the job back if it is still ours."""
        self._interrupted.set()
        if self._runner:
            self._runner.kill()

    def run(self) -> None:
        with logs.about(job_id=self._lease.job_id, attempt=self._lease.attempt):
            self._run()

    def _run(self) -> None:
        lease = self._lease
        _log.info("%s: attempt %d started", lease.job_id, lease.attempt)
        scratch = TemporaryDirectory(dir=self._bench.scratch, ignore_cleanup_errors=True)
        with scratch as folder:
            courier = Courier(lease, Path(folder), self._check_wanted)
            try:
                outcome = self._settle(courier, scratch)
            except LeaseLost:
                outcome = "dropped: the job was cancelled, deleted or taken over"
                self._clean_up_after_loss(courier)
        _log.info("%s: attempt %d %s", lease.job_id, lease.attempt, outcome)

    def _settle(self, courier: Courier, scratch: TemporaryDirectory[str]) -> str:
        lease = self._lease
        heartbeat = Heartbeat(lease, on_lost=self.interrupt)
        try:
            with heartbeat, self._translating():
                try:
                    result = self._work(courier, heartbeat, scratch.name)
                    artifacts = courier.store_artifacts(result.artifacts)
                except Exception:
                    # On a full disk, the database needs this room to record why.
                    scratch.cleanup()
                    courier.drop_attempt()
                    raise
        except Interrupted:
            self._persist(lambda: lease.hand_back("The worker was shut down."))
            return "handed back"
        except InputError as refusal:
            error = JobError(code=refusal.code, message=refusal.message, param=refusal.param)
            self._persist(lambda: lease.fail(heartbeat.unsaved, error))
            courier.drop_job()
            return f"failed: {error.code}"
        except Setback as setback:
            error, delay = setback.error, setback.delay
            if not self._persist(lambda: lease.retry(error, delay)):
                courier.drop_job()
            return f"was lost: {error.message}"
        self._persist(lambda: lease.succeed(heartbeat.unsaved, result.report, artifacts))
        courier.drop_checkpoint()
        return "succeeded"

    def _work(self, courier: Courier, heartbeat: Heartbeat, folder: str) -> protocol.Succeeded:
        order = protocol.Order(
            job_id=self._lease.job_id,
            spec=parse_spec(self._lease.spec),
            inputs={},
            folder=folder,
            device=self._bench.device,
            threads=self._bench.threads,
            limits=Limits.model_validate(self._settings.model_dump()),
            hub=self._settings.hub,
            memory_level=self._lease.memory_level,
        )
        with self._bench.template.fork() as runner, _alarm(self._deadline, runner.kill):
            self._runner = runner
            order.inputs = courier.fetch_inputs()
            runner.send(order)
            result = self._attend(runner, order, courier, heartbeat)
        if result is None:
            if runner.exit_code in (None, -signal.SIGTERM):
                # A service manager signals all of our processes at once, and ours is on its way.
                self._interrupted.wait(1)
            self._check_wanted()
            raise _obituary(runner.exit_code)
        return result

    def _attend(
        self, runner: Runner, order: protocol.Order, courier: Courier, heartbeat: Heartbeat
    ) -> protocol.Succeeded | None:
        for message in runner.messages(self._settings.max_silence_seconds):
            match message:
                case protocol.Progress() | protocol.Measured():
                    heartbeat.unsaved.append(message)
                case protocol.WantShard():
                    courier.fetch_shard(message)
                    runner.send()
                case protocol.WantModel():
                    _check_allowed(message, order)
                    courier.fetch_model(message)
                    runner.send()
                case protocol.WroteShard():
                    courier.store_shard(message)
                case protocol.WroteCheckpoint():
                    courier.store_checkpoint()
                case protocol.Succeeded():
                    return message
                case protocol.Failed():
                    text = message.message.replace("\0", " ")  # Postgres cannot store NUL.
                    if message.code == OUT_OF_MEMORY:
                        allowed = f"{self._settings.max_runner_bytes:,} bytes"
                        limit = f"A runner may use {allowed} (POTSTILL_MAX_RUNNER_BYTES)."
                        raise Setback(OUT_OF_MEMORY, f"{text} {limit}")
                    raise InputError(message.code, text, message.param)
        return None

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Name what storage, the disk or a misbehaving runner can raise."""
        try:
            yield
        except TimeoutError as error:
            seconds = f"{self._settings.max_silence_seconds:,g} s"
            message = f"The runner said nothing for {seconds} (POTSTILL_MAX_SILENCE_SECONDS)."
            raise Setback("runner_hung", message) from error
        except (StoreError, OSError, ValueError) as error:
            _log.error("%s: %s", self._lease.job_id, brief(error))
            if isinstance(error, ValueError):
                raise Setback("runner_misbehaved", "The runner sent something invalid.") from error
            if is_disk_full(error):
                message = "The service's disk is full. Free some space and submit again."
                raise InputError("disk_full", message) from error
            if isinstance(error, OSError):
                message = f"The worker could not copy a file: {error.strerror}."
                raise Setback("io_error", message) from error
            raise Setback("storage_unavailable", "The object store failed.") from error

    def _check_wanted(self) -> None:
        if self._interrupted.is_set():
            raise Interrupted
        if time.monotonic() >= self._deadline:
            raise InputError(
                "over_limit",
                f"The job ran past the limit of {self._settings.max_runner_seconds:,g} s "
                "(POTSTILL_MAX_RUNNER_SECONDS). Set `training.max_seconds` to end in time.",
            )

    def _persist[Result](self, write: Callable[[], Result]) -> Result:
        """Retry a final write until the database is back. It is refused if the job has moved on."""
        while True:
            try:
                return write()
            except DATABASE_DOWN:
                if self._interrupted.wait(1):
                    raise

    def _clean_up_after_loss(self, courier: Courier) -> None:
        status, attempt = self._lease.current_state()
        if status in (None, "cancelled", "failed"):
            courier.drop_job()
        elif (status, attempt) != ("succeeded", self._lease.attempt):
            # Otherwise our own commit went through and only its acknowledgement was lost.
            courier.drop_attempt()


def _check_allowed(model: protocol.WantModel, order: protocol.Order) -> None:
    """A runner that could ask for any name could spell out a user's data in its requests."""
    if (model.hub, model.revision) not in hub.allowed(order.spec):
        raise ValueError("the runner asked for a model that the job does not name")
    if not order.hub:
        message = f"The job needs {model.hub}, but this worker does not use the hub (POTSTILL_HUB)."
        raise InputError("hub_disabled", message)


@contextmanager
def _alarm(deadline: float, ring: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(deadline - time.monotonic(), ring)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _obituary(exit_code: int | None) -> Setback:
    if exit_code == -signal.SIGKILL:
        return Setback(OUT_OF_MEMORY, "The runner was killed, most likely for want of memory.")
    if exit_code is not None and exit_code < 0:
        return Setback("runner_died", f"The runner crashed ({signal.strsignal(-exit_code)}).")
    return Setback("runner_died", "The runner ended without a result.")
