"""ONNX Runtime, set up the same way wherever a model runs."""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, on import.

import onnxruntime


def open_session(model: Path | bytes, *, threads: int = 0, device: str = "cpu") -> Any:
    """`threads` 0 uses every core. A CUDA `device` counts only if its provider is installed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors reach us as exceptions.
    # Idle threads that spin would take the cores from whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device != "cpu" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        index = device.partition(":")[2] or 0
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": index, "use_tf32": 0}))
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
