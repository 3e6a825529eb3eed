"""Which device a worker owns, and how many cores it has to share among its slots."""

import os
import re
from contextlib import suppress
from pathlib import Path

from potstill.errors import PotstillError


def choose(wanted: str, gpus: int) -> str:
    """`cpu` or `cuda:N`."""
    if wanted == "cpu" or (wanted == "auto" and not gpus):
        return "cpu"
    match = re.fullmatch(r"auto|gpu|cuda(?::(\d+))?", wanted)
    if not match:
        raise PotstillError("bad_device", f"--device is auto, cpu, cuda or cuda:N, not {wanted!r}.")
    index = int(match[1] or 0)
    if index >= gpus:
        message = f"Cannot use {wanted}: PyTorch sees {gpus} CUDA devices here. Try --device cpu."
        raise PotstillError("no_gpu", message)
    return f"cuda:{index}"


def usable_cores() -> int:
    """Cores that this process may use, within its container's CPU limit."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with suppress(OSError, ValueError):  # No cgroup, or a quota of "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores
