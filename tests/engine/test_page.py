from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from potstill.evidence import Disagreement, Evidence, TrialRecord
from potstill.report import Fidelity, Warning
from potstill_engine import page
from potstill_engine.page import charts, wording
from potstill_engine.page.axes import Axis, Scale
from tests.support import models

MARKUP = '"><script>alert(1)</script><img src=x>{{ 7 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A search with labels and slices, whose classes and slices are named in markup."""

    def labelled(seed):
        rows = models.rows(seed=seed)
        return {"x": rows, "y": models.outputs(models.mlp(), rows).argmax(1)}

    return models.distill(
        tmp_path_factory.mktemp("page"),
        data=labelled(0),
        eval_data=labelled(1) | {"part": np.array([f"slice {MARKUP}", "plain"] * 100)},
        teacher={"labels": [f"class {MARKUP}", "b", "c"]},
        transfer_set={"input": "x", "label": "y"},
        eval_set={"input": "x", "label": "y", "slice": "part"},
        goal={"min_fidelity": 0.999},
        sweep={"student.hidden": [[2], [8]]},
    )


def test_a_job_writes_all_its_evidence_with_the_verdict_first(done):
    report = done.report
    shown = Parsed(done.artifact("report.html").read_text(encoding="utf-8"))
    assert shown.values("id") == [
        *("warnings", "comparison", "control", "search", "classes", "slices", "confusion"),
        *("disagreements", "fallback", "dark-knowledge", "curves", "record"),
    ]
    assert shown.text.index(report.verdict) < shown.text.index(report.warnings[0].message)
    for expected in (
        "{:.1%} to {:.1%}".format(*report.fidelity.agreement_interval),
        f"{report.control.accuracy:.1%}",
        "min_fidelity 0.999: not met",
        "mlp, hidden [8]",
        "log k = 1.1",
        report.evidence.disagreements[0].shown,
        report.provenance["sha256"]["teacher"],
    ):
        assert expected in shown.text


def test_users_text_stays_text_and_nothing_is_fetched(done):
    report = done.report.model_copy(deep=True)
    report.rows.skipped_files = [f"file {MARKUP}"]
    report.warnings = [Warning(code="code", message=f"warning {MARKUP}")]
    report.provenance["teacher_licence"] = f"licence {MARKUP}"
    report.evidence.disagreements = [
        Disagreement(row=0, shown=f"row {MARKUP}", thumbnail=MARKUP, teacher="b", student="c")
    ]
    shown = Parsed(page.render(report))
    for place in ("class", "slice", "file", "warning", "licence", "row"):
        assert f"{place} {MARKUP}" in shown.text
    assert not {tag for tag, _ in shown.elements} & {"script", "link", "a"}
    assert shown.values("src") == [f"data:image/png;base64,{MARKUP}"]
    assert shown.values("content")[0].startswith("default-src 'none'")


def test_a_regression_leaves_out_what_needs_classes(tmp_path):
    teacher = models.onnx_model(models.mlp((models.WIDTH, 8, 1)))
    report = models.distill(tmp_path, teacher, task="regression").report
    shown = Parsed(page.render(report))
    assert set(shown.values("id")) - {"warnings"} == {
        *("comparison", "disagreements", "curves", "record")
    }
    assert f"R²{report.fidelity.r2:.3f}against the teacher" in shown.text
    assert "Agreement" not in shown.text


def test_an_embedding_shows_its_own_figures(done):
    fidelity = Fidelity(cosine=0.912, neighbour_recall=0.734, spread=0.98)
    bare = {"evidence": Evidence(), "goal": None, "control": None, "int8": None, "warnings": []}
    report = done.report.model_copy(update=bare | {"task": "embedding", "fidelity": fidelity})
    shown = Parsed(page.render(report))
    assert shown.values("id") == ["comparison", "record"]
    assert "Cosine0.912" in shown.text
    assert "73.4%" in shown.text


def test_the_frontier_marks_the_goal_the_choice_and_the_collapse(done):
    trials = [
        TrialRecord(number=0, settings={}, parameters=size, fidelity=fidelity, outcome=outcome)
        for size, fidelity, outcome in [
            (100, 0.5, "stopped_early"),
            (1000, 0.99, "chosen"),
            (2000, 0.98, "finished"),
            (9000, None, "over_limit"),
        ]
    ]
    search = done.report.goal.model_copy(update={"trials": trials, "collapses_at": 100})
    by_size, by_latency = charts.frontier(search, wording.measure(done.report.fidelity))
    points = {series.name: series.points for series in by_size.series}
    assert points["Chosen"] == [(1000, 0.99)]
    assert points[""] == [(100, 0.5), (1000, 0.99)]
    assert {(rule.axis, rule.value) for rule in by_size.rules} == {("x", 100), ("y", 0.999)}
    assert not by_latency.series


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1), st.booleans()
)
def test_an_axis_holds_any_values(values, log):
    axis = Axis(Scale("", log=log), values, 0, 100)
    assert all(0 < axis.place(value) < 100 for value in values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= at <= 100 for at, _ in axis.ticks)
