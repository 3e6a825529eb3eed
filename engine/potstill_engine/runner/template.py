"""Loads the engine once, then forks a runner whenever the worker asks.

Standard input is a socket. Each request is one byte with two descriptors: the runner's channel and
its lifeline. When the worker closes a lifeline the runner is killed; when the runner ends, its exit
code is written there. This process never holds secrets, user data, CUDA or a second thread.
"""

import os
import selectors
import signal
import socket
import struct
import sys
from contextlib import suppress

from potstill_engine.runner import child, warm_up


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    warm_up.run(preload="--preload" in sys.argv)
    _Nursery(control).serve()
    os._exit(0)  # Unloading torch takes most of a second.


class _Nursery:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._lifelines: dict[int, socket.socket] = {}
        self._exits, self._exit_signal = socket.socketpair()
        self._exit_signal.setblocking(False)
        signal.set_wakeup_fd(self._exit_signal.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Not epoll, whose state a child would share with us.
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ)
        self._selector.register(self._exits, selectors.EVENT_READ)

    def serve(self) -> None:
        while True:
            for key, _ in self._selector.select():
                if key.fileobj is self._exits:
                    self._exits.recv(4096)
                elif key.fileobj is not self._control:
                    self._selector.unregister(key.fileobj)
                    os.kill(key.data, signal.SIGKILL)
                elif not self._fork():
                    for pid in self._lifelines:
                        os.kill(pid, signal.SIGKILL)
                        os.waitpid(pid, 0)
                    return
            self._reap()

    def _fork(self) -> bool:
        """Serve one request. False if the worker has gone."""
        try:
            request, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
        except ConnectionError:
            return False
        if not request:
            return False
        channel, lifeline = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        parent = os.getpid()
        pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            ours = (self._control, self._exits, self._exit_signal, lifeline)
            for inherited in (*ours, *self._lifelines.values()):
                inherited.close()
            child.main(channel.detach(), parent)
        channel.close()
        self._lifelines[pid] = lifeline
        self._selector.register(lifeline, selectors.EVENT_READ, pid)
        return True

    def _reap(self) -> None:
        while self._lifelines:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            with self._lifelines.pop(pid) as lifeline:
                with suppress(KeyError):
                    self._selector.unregister(lifeline)
                with suppress(OSError):
                    lifeline.sendall(struct.pack("i", os.waitstatus_to_exitcode(status)))


if __name__ == "__main__":
    main()
