"""Serves the application from a thread, leaving signals to the program that started it."""

import gc
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from potstill.errors import PotstillError
from potstill_api.app import create_app
from potstill_models.backend import Backend
from potstill_models.chores import every

_COUNTING_SECONDS = 1
# Requests in flight hold about this many objects, which collecting sooner would scan for nothing.
_YOUNG_OBJECTS = 100_000


@contextmanager
def serving(backend: Backend, host: str, port: int) -> Iterator[str]:
    """Yield the URL once it answers. Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}. Try --port or --host."
        raise PotstillError("cannot_listen", message) from error
    app = create_app(backend)
    gc.set_threshold(_YOUNG_OBJECTS)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
    reachable = {"0.0.0.0": "127.0.0.1", "localhost": "127.0.0.1", "::": "::1"}.get(host, host)
    url = (
        f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{listener.getsockname()[1]}"
    )
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise PotstillError("cannot_listen", "The API failed to start; see the log above.")
            time.sleep(0.005)
        with every(_COUNTING_SECONDS, app.state.requests.flush, at_the_end=True):
            yield url
    finally:
        app.state.watcher.closing = True  # Ends long polls and streams, which would hold us up.
        server.should_exit = True
        thread.join()
