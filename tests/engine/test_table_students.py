import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from potstill.runtime import open_session
from potstill_engine.inputs.neighbours import Neighbourhood
from potstill_engine.labelling import Labeller
from tests.support import tables
from tests.support.models import distill

ROWS, FRESH = tables.frame(400), tables.frame(200, seed=1)
ENOUGH = {"epochs": 20, "synthetic_rows": 3000}
LITTLE = {"epochs": 1, "synthetic_rows": 200}


@pytest.fixture(scope="module")
def forest():
    model = RandomForestClassifier(40, random_state=0)
    return tables.pipeline(model, tables.classes, impute=True)


@pytest.fixture(scope="module")
def job(tmp_path_factory, forest):
    """Its transfer set has no pilot and no missing age."""
    rows = tables.csv(ROWS[ROWS["job"] != "pilot"])
    return distill(tmp_path_factory.mktemp("job"), forest[1], rows, training=ENOUGH)


def agreement(job, fitted, rows):
    chosen = np.array(job.student.labels)[job.student.predict(rows).argmax(axis=1)]
    return np.mean(chosen == fitted.predict(rows))


def test_the_default_student_is_much_smaller_and_agrees(job, forest):
    assert 4 * job.report.student.parameters <= job.report.teacher.parameters
    assert agreement(job, forest[0], FRESH[FRESH["job"] != "pilot"]) > 0.93


@pytest.mark.parametrize("change", [{"job": "pilot"}, {"job": "poet"}, {"age": np.float32("nan")}])
def test_values_that_the_transfer_set_lacks_are_answered_as_the_teacher_does(job, forest, change):
    assert agreement(job, forest[0], FRESH.assign(**change)) > 0.75


def test_the_bare_onnx_file_takes_raw_columns(job):
    rows = FRESH.assign(region=FRESH["region"].replace("EU", "Mars"))
    raw = rows.fillna({"job": "nan"}).items()
    fed = {name.replace("-", "_"): column.to_numpy()[:, None] for name, column in raw}
    np.testing.assert_array_equal(
        open_session(job.onnx).run(None, fed)[0], job.student.predict(rows)
    )


def test_a_student_predicts_from_a_file(tmp_path, job):
    (path := tmp_path / "rows.xlsx").write_bytes(tables.SAVED["xlsx"](FRESH))
    np.testing.assert_array_equal(job.student.predict(path), job.student.predict(FRESH))


def test_a_student_can_teach(tmp_path, job):
    second = distill(tmp_path, job.artifact("student.zip"), tables.csv(FRESH), training=LITTLE)
    np.testing.assert_allclose(second.soft_labels(), job.student.predict(FRESH), atol=1e-4)
    assert second.student.labels == job.student.labels
    assert second.student.predict(ROWS).shape == (len(ROWS), 3)


def test_the_student_depends_on_the_rows_alone(tmp_path, forest):
    def student(content, eval_rows=FRESH):
        job = distill(tmp_path, forest[1], content, tables.csv(eval_rows), training=LITTLE)
        return job.onnx, job.student.manifest.preprocessing.model_dump()

    clean = student(tables.csv(ROWS))
    for way in ("decimal commas", "reordered and extra", "Parquet"):
        assert student(tables.SAVED[way](ROWS)) == clean
    assert student(tables.csv(ROWS[::-1]), FRESH.assign(job="poet")) == clean
    assert student(tables.csv(ROWS[1:])) != clean


def test_synthetic_rows_are_new_and_valid(tmp_path, monkeypatch):
    _, model = tables.pipeline(Ridge(), tables.values, unknown="error")
    seen, label = [], Labeller.label
    monkeypatch.setattr(Labeller, "label", lambda *args: seen.append(args[-1]) or label(*args))
    job = distill(tmp_path, model, tables.csv(ROWS), training={"epochs": 1, "synthetic_rows": 999})
    (made,) = (rows for rows in seen if len(rows) == 999)
    source = job.student.manifest.preprocessing
    fed = source.feed(made)
    assert job.report.rows.synthetic == 999
    assert set(fed["job"].flat) == {"cook", "nan", "nurse, night", "pilot"}
    assert set(made[:, source.columns.index("visits")]) == set(range(12))
    assert ROWS["age"].min() <= fed["age"].min() < fed["age"].max() <= ROWS["age"].max()
    assert len(set(map(bytes, made)) - set(map(bytes, source.take(ROWS)))) > 700


def test_neighbours_in_a_large_pool_are_the_nearest_rows():
    points = np.random.default_rng(0).random((3217, 3))
    starts = np.arange(3200, 3217).repeat(150)
    chosen = Neighbourhood(points, lambda rows: rows).near(starts, np.random.default_rng(0))
    for start in set(starts):
        nearest = np.linalg.norm(points - points[start], axis=1).argsort()[1:11]
        assert set(chosen[starts == start]) == set(nearest)


def test_the_student_follows_narrow_steps(tmp_path):
    array = np.random.default_rng(0).integers(0, 200, (1500, 2)).astype(np.float32)
    spikes = np.isin(array[:, 0], [17, 58, 59, 140]) * 1.0
    fitted = RandomForestRegressor(100, random_state=0).fit(array, spikes)
    job = distill(tmp_path, to_onnx(fitted, array[:1]), array, training=ENOUGH | {"epochs": 30})
    probes = np.array([[16, 17, 18, 57, 58, 59, 60, 139, 140, 141], [9] * 10], np.float32).T
    np.testing.assert_allclose(job.student.predict(probes)[:, 0], fitted.predict(probes), atol=0.3)


@pytest.mark.parametrize("hidden", [[], [8, 8, 8]])
def test_a_table_of_categories_alone_with_chosen_layers(tmp_path, hidden):
    rows = ROWS[tables.STRINGS].fillna("other")
    fitted = make_pipeline(OneHotEncoder(), DecisionTreeRegressor())
    fitted.fit(rows, 100 + 10 * (rows["job"] == "pilot"))
    job = distill(
        tmp_path,
        to_onnx(fitted, rows[:1]),
        tables.csv(rows),
        student={"hidden": hidden},
        training={"epochs": 160, "synthetic_rows": 300},
    )
    assert job.student.manifest.architecture["sizes"][1:-1] == hidden
    np.testing.assert_allclose(job.student.predict(rows)[:, 0], fitted.predict(rows), atol=2)
