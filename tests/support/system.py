"""What tests need from the machine: programs, ports and patience."""

import os
import random
import shutil
import socket
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Below the ports that the kernel hands out, one of which a client could take before its server.
_ports = iter(random.sample(range(20_000, 32_000), 12_000))


def unavailable(reason):
    """Skip, unless this run must test everything."""
    (pytest.fail if os.environ.get("REQUIRE_EVERYTHING") else pytest.skip)(reason)


def program(name):
    # Debian keeps Postgres's servers off the PATH.
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *postgres]))
    return found or unavailable(f"`{name}` is not on the PATH")


def free_ports(count):
    return list(islice(filter(_is_free, _ports), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True


def wait_until(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return value


def clean_environment():
    """Without the settings, credentials and proxies of whoever runs the tests."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("POTSTILL_", "AWS_", "HF_", "PG")) and "proxy" not in name.lower()
    }
