"""Shuts a runner into its job's folder, before it opens anything that a user sent.

Landlock limits the files and seccomp the system calls. Neither needs privileges. Both bind only
the calling thread and those that it starts later, so this must run while there is just one.
"""

import ctypes
import os
import re
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

import potstill
import potstill_engine
from potstill_engine.runner import landlock, seccomp

_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2

# Not all of /proc: it shows the worker's environment, and so its credentials.
_SYSTEM = (
    "/dev/urandom",
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self",
    "/sys/devices/system",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/zoneinfo",
)
_GPU_READS = ("/proc/devices", "/proc/driver", "/proc/modules", "/proc/sys", "/sys", "/usr/local")


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != parent:
            os._exit(1)


def to(folder: Path, *, gpu: bool) -> list[str]:
    """Apply every protection that this system has, and return their names."""
    if sys.platform != "linux":
        return []
    with suppress(OSError):  # If memory runs out, the kernel should kill us and not the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold a user's rows.
    if allowance := os.environ.get("POTSTILL_MAX_RUNNER_BYTES"):
        _cap_memory(int(allowance))
    _drop_capabilities()
    ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    readable = [*map(Path, _SYSTEM), *_libraries()]
    writable = [folder, Path(os.devnull)]
    if gpu:
        readable += map(Path, _GPU_READS)
        writable += [*Path("/dev").glob("nvidia*"), Path("/dev/dxg"), Path("/proc/self/task")]
    applied = {"landlock": landlock.restrict(readable, writable), "seccomp": seccomp.restrict()}
    return [name for name, on in applied.items() if on]


def _cap_memory(allowance: int) -> None:
    """On top of what the template holds. Not the address space, of which CUDA reserves plenty."""
    (kilobytes,) = re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
    cap = int(kilobytes) * 1024 + allowance
    with suppress(ValueError):  # The system's own limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def _drop_capabilities() -> None:
    """Under a worker that runs as root, keep only the right to read another user's libraries."""
    kept = _CAP_DAC_READ_SEARCH if os.geteuid() == 0 else 0
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()
    libc = ctypes.CDLL(None)
    libc.capget(header, sets)
    libc.capset(header, (ctypes.c_uint32 * 6)(sets[0] & kept, sets[1] & kept))


def _libraries() -> list[Path]:
    """Python's own folders and our packages, but not any other folder on `sys.path`."""
    installed = (path for path in map(Path, sys.path) if path.name.endswith("-packages"))
    ours = (Path(path) for package in (potstill, potstill_engine) for path in package.__path__)
    return [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib"), *installed, *ours]
