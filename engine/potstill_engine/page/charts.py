"""What each chart holds. `templates/parts.html` draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from potstill.evidence import CurvePoint, DarkKnowledge, Fallback, Search
from potstill_engine.page import wording
from potstill_engine.page.axes import Axis, Scale
from potstill_engine.page.wording import Measure

_MOST_POINTS = 200


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    points: Sequence[tuple[float, float]]
    line: bool = True
    dots: bool = False


@dataclass(frozen=True)
class Rule:
    """A line across the chart, at one value of an axis."""

    name: str
    style: str
    axis: Literal["x", "y"]
    value: float


class Chart:
    width, height = 380, 230

    def __init__(
        self, x: Scale, y: Scale, series: Sequence[Series], rules: Sequence[Rule] = ()
    ) -> None:
        self.series, self.rules = [one for one in series if one.points], rules
        points = [point for one in series for point in one.points]
        across = [at for at, _ in points] + [rule.value for rule in rules if rule.axis == "x"]
        up = [at for _, at in points] + [rule.value for rule in rules if rule.axis == "y"]
        self.x = Axis(x, across or [1], 48, self.width - 12)
        self.y = Axis(y, up or [1], self.height - 38, 6)

    def places(self, series: Series) -> list[tuple[float, float]]:
        return [(self.x.place(x), self.y.place(y)) for x, y in series.points]


def frontier(search: Search, measure: Measure) -> list[Chart]:
    """Fidelity against size, and against latency."""
    collapse = search.collapses_at
    rules = [Rule("Fidelity collapses", "bad", "x", collapse)] if collapse else []
    return [
        _trials(search, measure, "parameters", "Parameters", rules),
        _trials(search, measure, "latency_ms", "Latency, ms", []),
    ]


def _trials(search: Search, measure: Measure, cost: str, title: str, rules: list[Rule]) -> Chart:
    def points(*outcomes: str) -> list[tuple[float, float]]:
        found = [(getattr(t, cost), t.fidelity) for t in search.trials if t.outcome in outcomes]
        return [(x, y) for x, y in found if x is not None and y is not None]

    best: list[tuple[float, float]] = []
    tried = points("chosen", "finished", "stopped_early")
    for point in sorted(tried, key=lambda point: (point[0], -point[1])):
        if not best or point[1] > best[-1][1]:
            best.append(point)
    series = [
        Series("", "faint", best if len(best) > 1 else []),
        Series("Trial", "teacher", points("finished"), line=False, dots=True),
        Series("Stopped early", "hollow", points("stopped_early"), line=False, dots=True),
        Series("Over a limit", "bad", points("over_limit"), line=False, dots=True),
        Series("Chosen", "student chosen", points("chosen"), line=False, dots=True),
    ]
    if "min_fidelity" in search.wanted:
        rules = [*rules, Rule("Goal", "good", "y", search.wanted["min_fidelity"])]
    if f"max_{cost}" in search.wanted:
        rules = [*rules, Rule("Limit", "teacher", "x", search.wanted[f"max_{cost}"])]
    fidelity = Scale(f"{measure.name} on validation rows", measure.tick)
    return Chart(Scale(title, log=True), fidelity, series, rules)


def curves(curve: Sequence[CurvePoint], best_step: int, measure: Measure) -> list[Chart]:
    """Fidelity and loss over epochs."""
    shown = [*curve[: -1 : len(curve) // _MOST_POINTS + 1], curve[-1]]

    def series(name: str, style: str, key: str) -> Series:
        points = [(point.epoch, point.values[key]) for point in shown if key in point.values]
        return Series(name, style, points, dots=len(points) < 4)

    kept = [Rule("Weights kept", "good", "x", at.epoch) for at in curve if at.step == best_step]
    fidelity = [series("Validation", "student", "validation_fidelity")]
    losses = [
        series("Training", "teacher", "train_loss"),
        series("Validation", "student", "validation_loss"),
    ]
    return [
        Chart(Scale("Epoch"), Scale(measure.name, measure.tick), fidelity, kept),
        Chart(Scale("Epoch"), Scale("Loss", log=True), losses, kept),
    ]


def entropy(dark: DarkKnowledge) -> Chart:
    points = [(point.temperature, point.nats) for point in dark.entropy]
    return Chart(
        Scale("Temperature", log=True),
        Scale("Mean entropy of the soft labels, nats"),
        [Series("Teacher", "teacher", points, dots=True)],
        [Rule(f"log k = {wording.significant(dark.most_nats)}", "bad", "y", dark.most_nats)],
    )


def fallback(rows: Sequence[Fallback], measure: Measure) -> Chart:
    points = [(row.teacher_share, row.agreement) for row in rows]
    return Chart(
        Scale("Rows sent to the teacher", measure.tick),
        Scale(measure.name, measure.tick),
        [Series("", "student", points, dots=True)],
    )
