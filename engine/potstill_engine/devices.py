"""What differs on a GPU: its settings, its random state, and getting rows there without waiting."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from potstill.readers.data_file import Array
from potstill_engine.rows import pieces

Supply = Callable[[Array], Tensor]
"""Gives the rows with these indices, on the device."""

_RESIDENT_SHARE = 0.25
_UPLOAD_BYTES = 64 << 20
# A teacher's batch grows with each this many free bytes, until launches cost next to nothing.
_BYTES_A_BATCH, _MOST_BATCHES = 2 << 30, 16


def set_up(device: str) -> None:
    if device == "cpu":
        return
    torch.cuda.set_device(device)
    # TF32 is too coarse for the answers that bf16 and the exported student are checked against.
    torch.backends.cudnn.allow_tf32 = False
    # cuDNN plans attention anew for each shape, and every batch of text has its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cudnn.deterministic = True


def batch_scale(device: str) -> int:
    """How many of a CPU's batches make one for a teacher here."""
    if device == "cpu":
        return 1
    return int(np.clip(_free_bytes(device) // _BYTES_A_BATCH, 1, _MOST_BATCHES))


def send(values: Tensor, device: str) -> Tensor:
    """From pinned memory, so that the host can prepare the next rows while the GPU works."""
    return values if device == "cpu" else values.pin_memory().to(device, non_blocking=True)


def supply(take: Callable[[Array], Tensor], count: int, device: str) -> Supply:
    """All `count` rows stay on a GPU that has room for them. Otherwise each batch is sent."""
    if device == "cpu":
        return take
    first = take(np.arange(1))
    if count * first.nbytes > _RESIDENT_SHARE * _free_bytes(device):
        return lambda indices: send(take(indices), device)
    whole = first.new_empty((count, *first.shape[1:]), device=device)
    for indices in pieces(np.arange(count), max(1, _UPLOAD_BYTES // first.nbytes)):
        whole[indices[0] : indices[-1] + 1] = take(indices)
    return lambda indices: whole.index_select(0, send(torch.tensor(indices), device))


def random_states(device: str) -> dict[str, Tensor]:
    gpu = {} if device == "cpu" else {"random_gpu": torch.cuda.get_rng_state(device)}
    return {"random": torch.get_rng_state(), **gpu}


def restore_random(states: dict[str, Tensor], device: str) -> None:
    """From whichever of them there are: a checkpoint may come from another kind of device."""
    if "random" in states:
        torch.set_rng_state(states["random"])
    if device != "cpu" and "random_gpu" in states:
        torch.cuda.set_rng_state(states["random_gpu"], device)


def _free_bytes(device: str) -> int:
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused
