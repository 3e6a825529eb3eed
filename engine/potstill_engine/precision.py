"""Whether bf16 is worth using. Without hardware for it, it is slower than fp32."""

from typing import Literal

import torch

from potstill.spec import Training

Precision = Literal["fp32", "bf16", "int8"]


def wants_bf16(training: Training, device: str) -> bool:
    if training.precision:
        return training.precision == "bf16"
    if device != "cpu":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if torch.backends.cpu.get_cpu_capability() == "AVX2":  # Which ATEN_CPU_CAPABILITY can impose.
        return False
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("amx_bf16", "avx512_bf16", "bf16"))
