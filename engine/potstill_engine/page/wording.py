"""How the page writes figures and settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from potstill import evidence
from potstill.evidence import TrialRecord
from potstill.report import Fidelity

Format = Callable[[float], str]


@dataclass(frozen=True)
class Measure:
    """What fidelity means for a task."""

    name: str
    show: Format
    tick: Format


def measure(fidelity: Fidelity) -> Measure:
    if fidelity.agreement is not None:
        return Measure("Agreement", percent, lambda value: f"{value * 100:g}%")
    return Measure("R²" if fidelity.cosine is None else "Cosine", decimal, brief)


def count(value: float) -> str:
    return f"{value:,.0f}"


def percent(value: float) -> str:
    return f"{value:.1%}"


def decimal(value: float) -> str:
    return f"{value:.3f}"


def significant(value: float) -> str:
    return count(value) if abs(value) >= 1000 else f"{value:.3g}"


def milliseconds(value: float) -> str:
    return f"{significant(value)} ms"


def size(value: float) -> str:
    scaled, prefix = _scaled(value)
    return f"{significant(scaled)} {prefix}B"


def brief(value: float) -> str:
    scaled, prefix = _scaled(value)
    return f"{scaled:g}{prefix}"


def _scaled(value: float) -> tuple[float, str]:
    for prefix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= unit:
            return value / unit, prefix
    return value, ""


def flat(settings: Mapping[str, Any]) -> dict[str, str]:
    paths = evidence.flat(settings).items()
    return {path: f"{value:g}" if isinstance(value, float) else str(value) for path, value in paths}


def differences(trials: Sequence[TrialRecord]) -> list[str]:
    """For each trial, its student and whatever else sets it apart from the others."""
    settings = [flat(trial.settings) for trial in trials]
    return [
        ", ".join(
            value if path.endswith(".name") else f"{path.rpartition('.')[2]} {value}"
            for path, value in own.items()
            if path.startswith("student.") or any(other.get(path) != value for other in settings)
        )
        for own in settings
    ]


FILTERS: dict[str, Callable[..., Any]] = {
    "thousands": count,
    "percent": percent,
    "significant": significant,
    "milliseconds": milliseconds,
    "size": size,
    "flat": flat,
}
