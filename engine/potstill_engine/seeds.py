"""A separate random stream for each use, so that skipping one leaves the others unchanged."""

import zlib

import numpy as np
import torch


def stream(purpose: str, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), *numbers])


def seed_torch(purpose: str, *numbers: int) -> None:
    torch.manual_seed(int(stream(purpose, *numbers).integers(2**63)))
