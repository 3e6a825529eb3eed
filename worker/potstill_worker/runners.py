"""Starts runners, by asking a warmed template process to fork."""

import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from potstill import protocol
from potstill_models.settings import Settings

TEMPLATE_MODULE = "potstill_engine.runner.template"
_MAX_LINE_BYTES = 8 << 20

# A runner never sees any other variable, so it cannot hold the service's credentials.
_INHERITED = (
    "PATH",
    "PYTHONPATH",
    "LANG",
    "LC_ALL",
    "LD_LIBRARY_PATH",
    "CUDA_VISIBLE_DEVICES",
    "ATEN_CPU_CAPABILITY",
    "ONEDNN_MAX_CPU_ISA",
)
_FIXED = {
    # Forking is safe only from one thread, and these libraries start more on import.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    # Otherwise glibc hands back each batch's tensors, and the next one faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(128 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # cuBLAS is repeatable only with this.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}


class Runner:
    """One engine process. Leaving the `with` block kills it and waits until it is gone."""

    def __init__(self, channel: socket.socket, lifeline: socket.socket) -> None:
        self._channel = channel
        self._lifeline = lifeline
        self.exit_code: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._channel.close()
        self._lifeline.close()

    def send(self, message: protocol.Message | None = None) -> None:
        """Send a message, or the empty line that answers a request."""
        with suppress(OSError):  # If the runner is gone, `messages` ends.
            self._channel.sendall(protocol.encode(message) if message else b"\n")

    def messages(self, patience: float | None = None) -> Iterator[protocol.FromRunner]:
        """What the runner says until it ends.

        Raises `ValueError` on anything malformed, and `TimeoutError` after `patience` seconds
        without a word.
        """
        self._channel.settimeout(patience)
        with self._channel.makefile("rb") as lines, suppress(ConnectionError):
            while (line := lines.readline(_MAX_LINE_BYTES)).endswith(b"\n"):
                yield protocol.FROM_RUNNER.validate_json(line)

    def kill(self) -> None:
        """Safe from any thread. The template kills it: only a parent can be sure of a pid."""
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def stop(self) -> None:
        """Kill the runner and wait until it is gone. A signal gives a negative `exit_code`."""
        self.kill()
        with suppress(OSError, struct.error):
            (self.exit_code,) = struct.unpack("i", self._lifeline.recv(4, socket.MSG_WAITALL))


class Template:
    """The process that runners fork from. It exits, with its runners, when this process does."""

    def __init__(self, settings: Settings, *, preload: bool = False) -> None:
        """`preload` imports the text and image libraries now, instead of in each job."""
        self._arguments = ["--preload"] if preload and settings.preload else []
        self._environment = (
            {name: os.environ[name] for name in _INHERITED if name in os.environ}
            | _FIXED
            | {"POTSTILL_MAX_RUNNER_BYTES": str(settings.max_runner_bytes)}
        )
        self._lock = threading.Lock()
        self._closed = False
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fork(self) -> Runner:
        channel, their_channel = socket.socketpair()
        lifeline, their_lifeline = socket.socketpair()
        with self._lock, their_channel, their_lifeline:
            if self._process.poll() is not None and not self._closed:
                self._control.close()
                self._start()
            with suppress(OSError):  # Then the runner looks like one that died at once.
                descriptors = [their_channel.fileno(), their_lifeline.fileno()]
                socket.send_fds(self._control, [b"f"], descriptors)
        return Runner(channel, lifeline)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._control.close()
            try:
                self._process.wait(0.2)
            except subprocess.TimeoutExpired:
                self._process.kill()  # It is still importing, so it has no runners.
                self._process.wait()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", TEMPLATE_MODULE, *self._arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,  # Ctrl-C must reach the worker, which hands jobs back.
            )
