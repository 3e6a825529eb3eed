"""The real template, whose runners run the job's `metadata.script` before the engine.

The script runs where a teacher that exploited a bug would: in a runner, already confined.
"""

import os
import signal
import socket
import time
from pathlib import Path

from potstill import hub, protocol
from potstill.errors import InputError
from potstill_engine import pipeline
from potstill_engine.runner import template

_distill = pipeline.distill
_NAMES = {module.__name__: module for module in (os, signal, socket, time)} | {
    "Path": Path,
    "hub": hub,
    "protocol": protocol,
}


def _answer(value):
    """Ends the job, with `value` as its error's message."""
    raise InputError("answer", str(value))


def _scripted(order, host):
    names = {"order": order, "host": host, "answer": _answer, "distill": _distill}
    exec(order.spec.metadata.get("script", ""), _NAMES | names)
    return _distill(order, host)


if __name__ == "__main__":
    pipeline.distill = _scripted
    template.main()
