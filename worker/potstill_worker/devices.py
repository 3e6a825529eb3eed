"""Which device a worker owns, and how many cores it has to share among its slots."""

import os
import re
from contextlib import suppress
from pathlib import Path

from potstill.errors import PotstillError

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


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


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Cores that this process may use, within its container's CPU limit."""
    cores = os.process_cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # The other version of cgroups, or a quota of "max".
            quota, period = (int(x) for name in names for x in (cgroup / name).read_text().split())
            if quota > 0:
                cores = min(cores, max(1, quota // period))
    return cores
