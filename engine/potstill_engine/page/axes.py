"""Maps values to places in a chart, and chooses round values to mark."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from potstill_engine.page.wording import Format, brief

_MOST_TICKS = 6
_PADDING = 0.06


@dataclass(frozen=True)
class Scale:
    title: str
    show: Format = brief
    log: bool = False


class Axis:
    """Holds all of `values` between the coordinates `start` and `end`."""

    def __init__(self, scale: Scale, values: Sequence[float], start: float, end: float) -> None:
        self.title, self.start, self.end = scale.title, start, end
        self._log = scale.log and min(values) > 0
        low, high = self._warp(min(values)), self._warp(max(values))
        padding = _PADDING * max(high - low, abs(high) / 100) or 1
        self._low, self._high = low - padding, high + padding
        self.ticks = [(self.place(value), scale.show(value)) for value in self._round_values()]

    def place(self, value: float) -> float:
        share = (self._warp(value) - self._low) / (self._high - self._low)
        return round(self.start + share * (self.end - self.start), 1)

    def _warp(self, value: float) -> float:
        return math.log10(value) if self._log else value

    def _round_values(self) -> list[float]:
        low, high = self._low, self._high
        if not self._log:
            return _evenly(low, high)
        powers = range(math.floor(low), math.ceil(high) + 1)
        for digits in ((1, 2, 5), (1, 3), (1,)):
            values = [digit * 10.0**power for power in powers for digit in digits]
            values = [value for value in values if low <= math.log10(value) <= high]
            if len(values) <= _MOST_TICKS:
                break
        if len(values) < 2:
            return _evenly(10**low, 10**high)
        return values[:: math.ceil(len(values) / _MOST_TICKS)]


def _evenly(low: float, high: float) -> list[float]:
    least = (high - low) / _MOST_TICKS
    power = 10.0 ** math.floor(math.log10(least))
    step = next((digit * power for digit in (1, 2, 5) if digit * power >= least), 10 * power)
    return [step * at for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
