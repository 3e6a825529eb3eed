"""Code in a real runner tries the files and servers that this test set up."""

import os
import socket
import sys

import pytest

from potstill import protocol
from tests.support.backend import RUNNER_BYTES
from tests.support.service import Service
from tests.support.system import ROOT, unavailable

# Runs a command as on a kernel that was built without Landlock.
WITHOUT_LANDLOCK = [
    sys.executable,
    "-c",
    """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
libc.prctl(38, 1, 0, 0, 0)
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
""",
]


@pytest.fixture
def stack_name():
    return "embedded"


@pytest.fixture(autouse=True)
def confined(bench, tmp_path):
    with bench.template.fork() as runner:
        runner.send(protocol.Probe(folder=str(tmp_path)))
        if len(next(runner.messages()).protections) < 2:
            unavailable("this system lacks Landlock or seccomp")


@pytest.fixture
def tried(desk, bench):
    def outcome(statement):
        script = f"try: {statement}\nexcept Exception as error: answer(type(error).__name__)\n"
        return desk.run(bench, script + "answer('done')").error.message

    return outcome


def test_a_runner_has_only_its_own_folder(tried, desk, bench):
    data = desk.backend.settings.data_dir
    upload = next(data.glob("objects/*/files/*"))
    neighbour = bench.scratch / "another_jobs_rows"
    neighbour.write_text("rows")
    mode = neighbour.stat().st_mode
    try:
        assert tried("Path('copy').write_bytes(Path('inputs/teacher').read_bytes())") == "done"
        for statement in (
            f"os.listdir('{data}')",
            f"open('{data}/database/potstill.db')",
            f"open('{upload}')",
            f"open('{neighbour}')",
            f"os.listdir('{bench.scratch}')",
            f"os.remove('{neighbour}')",
            f"os.truncate('{neighbour}', 0)",
            f"open('{data}/planted', 'w')",
            f"open('{ROOT}/pyproject.toml')",
            "open(protocol.__file__, 'a')",
            f"open('/proc/{os.getpid()}/environ')",
        ):
            assert tried(statement) == "PermissionError", statement
        assert tried(f"os.link('{neighbour}', 'mine')") != "done"
        tried(f"os.chmod('{neighbour}', 0o777)")
        assert neighbour.stat().st_mode == mode
    finally:
        neighbour.unlink()


def test_a_runner_has_no_network(tried, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"\0potstill-test-{os.getpid()}", family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        for statement in (
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'rows', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()})",
        ):
            assert tried(statement) == "PermissionError", statement


def test_a_runner_cannot_start_or_signal_a_process(tried):
    for statement in (
        "os.fork() or os._exit(0)",
        f"os.execv('{sys.executable}', ['python', '-c', ''])",
        f"os.kill({os.getpid()}, 0)",
    ):
        assert tried(statement) == "PermissionError", statement


def test_a_runner_cannot_pass_or_lift_its_memory_limit(tried):
    assert tried(f"bytearray({RUNNER_BYTES + 2**28})") == "MemoryError"
    assert tried("import resource as r; r.setrlimit(r.RLIMIT_DATA, (-1, -1))") == "ValueError"


def test_a_runner_holds_no_secret(desk, bench):
    seen = desk.run(bench, "answer([os.environ, Path('/proc/self/environ').read_text()])")
    assert "'HF_HUB_OFFLINE': '1'" in seen.error.message
    assert "BOOTSTRAP_KEY" not in seen.error.message


def test_workers_list_their_protections(service):
    with service.host.operator(service.samples) as operator:
        assert next(operator.client.workers()).protections == ["landlock", "seccomp"]


@pytest.mark.parametrize("stack_name", ["production"])
def test_a_production_worker_runs_unconfined_only_if_told(stack, samples):
    host = stack.serve_here()
    told = stack.start("worker", under=WITHOUT_LANDLOCK, allow_unconfined=True)
    refused = stack.run("worker", under=WITHOUT_LANDLOCK)
    assert refused.returncode == 1
    assert "lacks landlock" in refused.stderr
    assert "POTSTILL_ALLOW_UNCONFINED" in refused.stderr
    told.ready()
    with host.operator(samples) as operator:
        assert [worker.protections for worker in operator.client.workers()] == [["seccomp"]]


def test_the_embedded_service_runs_unconfined_on_loopback(stack, samples):
    server = stack.start("serve", "--port", 0, under=WITHOUT_LANDLOCK).ready()
    with Service(stack, None, server.url).operator(samples) as operator:
        assert next(operator.client.workers()).protections == ["seccomp"]
        assert operator.finish().status == "succeeded"
