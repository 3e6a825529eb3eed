"""A runner's life: take one order, confine itself, do the job, and exit."""

import errno
import os
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from potstill import protocol
from potstill.errors import PotstillError
from potstill_engine import pipeline
from potstill_engine.host import Host
from potstill_engine.runner import confine


class _Worker(Host):
    def __init__(self, channel: int) -> None:
        self._in = os.fdopen(channel, "rb")
        self._out = os.fdopen(channel, "wb", closefd=False)

    def order(self) -> protocol.Order | protocol.Probe:
        return protocol.TO_RUNNER.validate_json(self._in.readline() or os._exit(0))

    def tell(self, message: protocol.Message) -> None:
        self._out.write(protocol.encode(message))
        self._out.flush()

    def ask(self, message: protocol.Message) -> None:
        self.tell(message)
        self._in.readline()


def main(channel: int, parent: int) -> NoReturn:
    code = 1
    try:
        confine.die_with(parent)
        worker = _Worker(channel)
        worker.tell(_obey(worker.order(), worker))
        code = 0
    except ConnectionError:
        pass  # The worker has gone, and nobody is left to tell.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _obey(order: protocol.Order | protocol.Probe, worker: Host) -> protocol.Message:
    os.chdir(order.folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = order.folder
    if isinstance(order, protocol.Probe):
        gpus = torch.cuda.device_count()
        return protocol.Machine(gpus=gpus, protections=confine.to(Path(order.folder), gpu=False))
    os.environ["RAYON_NUM_THREADS"] = str(order.threads)  # Or tokenizers would take every core.
    confine.to(Path(order.folder), gpu=order.device != "cpu")
    try:
        return pipeline.distill(order, worker)
    except ConnectionError:
        raise
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> protocol.Failed:
    if isinstance(error, PotstillError):
        return protocol.Failed(code=error.code, message=_shown(error.message), param=error.param)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        message = "The job ran out of memory. Try a smaller `training.batch_size` or `student`."
        return protocol.Failed(code="out_of_memory", message=message)
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        message = "The worker's disk is full. Free some space in its data folder and submit again."
        return protocol.Failed(code="disk_full", message=message)
    traceback.print_exception(error)
    message = (
        f"Potstill met an unexpected {type(error).__name__}. The worker's log has the details."
    )
    return protocol.Failed(code="internal_error", message=message)


def _shown(message: str) -> str:
    """Messages quote users' files, which may hold anything."""
    return "".join(letter if letter.isprintable() else " " for letter in message[:4000])
