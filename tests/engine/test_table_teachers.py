import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import torch
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.svm import SVC

from potstill.runtime import open_session
from potstill_engine import standalone
from tests.support import models, tables
from tests.support.models import distill, refusal

ROWS = tables.frame(120)
ARRAY = ROWS[tables.NUMBERS].to_numpy(np.float32)
GAPPY = np.where(np.arange(ARRAY.size).reshape(ARRAY.shape) % 7 == 0, np.float32("nan"), ARRAY)
ONE_TENSOR = [("input", FloatTensorType([None, 3]))]


def probabilities(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def signature(model):
    tensors = {value.name: value.type.tensor_type for value in model.graph.input}
    return [(n, t.elem_type, [d.dim_value for d in t.shape.dim]) for n, t in tensors.items()]


def features(job):
    preprocessing = job.student.manifest.preprocessing
    return dict(zip(preprocessing.columns, preprocessing.features, strict=True))


@pytest.fixture(scope="module")
def forest():
    model = ExtraTreesClassifier(5, random_state=0)
    return tables.pipeline(model, tables.classes, impute=True)


@pytest.mark.parametrize("reordered", [False, True])
def test_a_pipelines_soft_labels_are_scikit_learns_own(tmp_path, forest, monkeypatch, reordered):
    if reordered:
        monkeypatch.setattr("potstill_engine.teachers.onnx._CACHED_PARAMETERS", 0)
    fitted, model = forest
    rows = ROWS.assign(age=GAPPY[:, 0], region=ROWS["region"].mask(ROWS.index == 5, "Mars"))
    job = distill(tmp_path, model, tables.csv(rows))
    np.testing.assert_allclose(
        probabilities(job.soft_labels()), fitted.predict_proba(rows), atol=1e-5
    )
    assert job.student.labels == ["high", "low", "mid"]
    assert signature(onnx.load_from_string(job.onnx)) == signature(model)
    assert job.report.settings["method"]["temperature"] < 1


def test_batches_shared_among_threads_keep_their_order(tmp_path, forest):
    rows = tables.frame(2500)
    files = {"teacher": forest[1], "transfer_set": tables.csv(rows)}
    files = {role: models.save(tmp_path, role, content) for role, content in files.items()}
    training = {"epochs": 1, "synthetic_rows": 0}
    before = torch.get_num_threads()
    report = standalone.distill(tmp_path, files, {"training": training}, threads=2)
    torch.set_num_threads(before)
    ours = probabilities(models.Finished(report, tmp_path, None).soft_labels())
    np.testing.assert_allclose(ours, forest[0].predict_proba(rows), atol=1e-5)


def test_missing_values_pass_only_where_the_pipeline_fills_them(tmp_path, forest):
    rows = ROWS.assign(**{"hours-worked": GAPPY[:, 1]})
    error = refusal(tmp_path, forest[1], tables.csv(rows))
    assert (error.code, error.param) == ("missing_value", "transfer_set")
    assert "Row 2 (counting from 0; line 4), column 'hours-worked'" in error.message


def test_a_category_that_the_teacher_would_fail_on_is_named(tmp_path):
    _, model = tables.pipeline(LogisticRegression(), tables.classes, unknown="error")
    error = refusal(tmp_path, model, tables.csv(ROWS.replace("EU", "Mars")))
    assert error.code == "unknown_category"
    assert "column 'region' is 'Mars'" in error.message


def test_categories_are_followed_through_imputers_and_found_among_numbers(tmp_path):
    rows = ROWS.fillna({"job": ""})
    strings = make_pipeline(
        SimpleImputer(missing_values="", strategy="most_frequent"), OrdinalEncoder()
    )
    columns = make_column_transformer((strings, ["region", "job"]), (OneHotEncoder(), ["visits"]))
    fitted = make_pipeline(columns, RandomForestRegressor(3, random_state=0))
    fitted.fit(rows, tables.values(ROWS))
    training = {"epochs": 1, "synthetic_rows": 300}
    job = distill(tmp_path, to_onnx(fitted, rows[:1]), tables.csv(ROWS), training=training)
    np.testing.assert_allclose(job.soft_labels("values")[:, 0], fitted.predict(rows), atol=1e-4)
    assert features(job)["job"].categories == ["", "cook", "nurse, night", "pilot"]
    assert features(job)["visits"].codes == list(range(12))
    assert not features(job)["visits"].takes_unknown


def test_a_teacher_that_reads_its_strings_in_another_way_is_refused(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (string[n, 1] visits) => (float[n, 1] y) { y = Cast <to = 1> (visits) }
    """)
    assert "free text" in refusal(tmp_path, model, tables.csv(ROWS)).message


BOOSTERS = {
    "xgboost": (xgboost.XGBClassifier, xgboost.XGBRegressor, onnxmltools.convert_xgboost, {}),
    "lightgbm": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        onnxmltools.convert_lightgbm,
        {"verbose": -1},
    ),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosted_trees_take_an_array_with_gaps(tmp_path, library, classes):
    classifier, regressor, convert, options = BOOSTERS[library]
    target = ROWS["visits"] * classes // 12 if classes else tables.values(ROWS)
    fitted = (classifier if classes else regressor)(n_estimators=4, n_jobs=1, **options)
    model = convert(fitted.fit(GAPPY, target), initial_types=ONE_TENSOR)
    job = distill(tmp_path, model, GAPPY.astype(np.float64))
    if classes:
        ours, theirs = probabilities(job.soft_labels()), fitted.predict_proba(GAPPY)
    else:
        ours, theirs = job.soft_labels("values")[:, 0], fitted.predict(GAPPY)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert np.isfinite(open_session(job.onnx).run(None, {"input": GAPPY})[0]).all()


def test_lightgbms_own_categories_are_found(tmp_path):
    fitted = lightgbm.LGBMRegressor(
        n_estimators=3,
        n_jobs=1,
        verbose=-1,
        min_child_samples=2,
        min_data_per_group=1,
        cat_smooth=1,
    )
    fitted.fit(ARRAY, ROWS["visits"].isin([3, 7]), categorical_feature=[2])
    model = onnxmltools.convert_lightgbm(fitted, initial_types=ONE_TENSOR)
    job = distill(tmp_path, model, tables.csv(ROWS[tables.NUMBERS]))
    assert [bool(feature.codes) for feature in features(job).values()] == [False, False, True]


def test_an_export_that_lost_its_side_for_missing_values_refuses_them(tmp_path):
    target = tables.values(ROWS)
    keeps = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=2).fit(GAPPY, target)
    job = distill(tmp_path, to_onnx(keeps, ARRAY[:1]), GAPPY)
    np.testing.assert_allclose(job.soft_labels("values")[:, 0], keeps.predict(GAPPY), atol=1e-4)
    loses = RandomForestRegressor(2, random_state=0).fit(GAPPY, target)
    assert refusal(tmp_path, to_onnx(loses, ARRAY[:1]), GAPPY).code == "missing_value"


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_the_student_takes_the_teachers_type(tmp_path, dtype):
    array = ARRAY.astype(dtype)
    fitted = RandomForestRegressor(2, random_state=0).fit(array, tables.values(ROWS))
    model = to_onnx(fitted, array[:1])
    if dtype == "int64":  # The exporter declares a type that its regressor does not give.
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    job = distill(tmp_path, model, array)
    assert signature(onnx.load_from_string(job.onnx)) == signature(model)
    np.testing.assert_allclose(job.soft_labels("values")[:, 0], fitted.predict(array), atol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scores_that_contradict_the_teachers_label_are_refused(tmp_path):
    # Platt scaling on a weak, lopsided signal moves the boundary that the label keeps.
    noise = np.random.default_rng(0).random(len(ARRAY)) < 0.25
    fitted = SVC(probability=True, class_weight="balanced", random_state=0).fit(ARRAY, noise * 1)
    assert refusal(tmp_path, to_onnx(fitted, ARRAY[:1]), ARRAY).code == "scores_contradict_labels"
    sound = SVC().fit(ARRAY, np.digitize(ARRAY[:, 0], [40, 60]))
    job = distill(tmp_path, to_onnx(sound, ARRAY[:1]), ARRAY)
    np.testing.assert_array_equal(job.soft_labels().argmax(axis=1), sound.predict(ARRAY))


@pytest.mark.parametrize("kind", ["state dict", "onnx"])
def test_a_one_tensor_teacher_takes_named_columns(tmp_path, kind):
    network, order = models.mlp((3, 8, 2)), ["visits", "age", "hours worked"]
    model = models.onnx_model(network) if kind == "onnx" else network.state_dict()
    teacher = {"columns": order} | ({} if kind == "onnx" else {"architecture": models.RELU})
    job = distill(tmp_path, model, tables.csv(ROWS), teacher=teacher)
    expected = models.outputs(network, ARRAY[:, [2, 0, 1]])
    np.testing.assert_allclose(job.soft_labels(), expected, rtol=1e-4, atol=1e-3)
    assert job.student.manifest.preprocessing.columns == order
    error = refusal(tmp_path, model, tables.csv(ROWS), teacher=teacher | {"columns": order[:2]})
    assert error.param == "teacher.columns"


def test_labels_are_read_by_name_and_may_be_empty(tmp_path, forest):
    fitted, model = forest
    labels = np.where(
        ROWS.index % 2, np.char.upper(fitted.predict(ROWS)), ["", "NA", "NA", ""] * 30
    )
    content = tables.csv(ROWS.assign(y=labels))
    job = distill(
        tmp_path, model, content, content, transfer_set={"label": "y"}, eval_set={"label": "y"}
    )
    assert 0 < job.report.rows.labelled <= 60
    assert job.report.teacher.accuracy == 1
    error = refusal(tmp_path, model, tables.csv(ROWS.assign(y="top")), transfer_set={"label": "y"})
    assert error.code == "unknown_label"


def test_a_regressors_labels_are_parsed(tmp_path):
    fitted, model = tables.pipeline(RandomForestRegressor(2, random_state=0), tables.values)
    rows = ROWS.assign(y=np.where(ROWS.index % 3, fitted.predict(ROWS), np.nan))
    files = tables.csv(ROWS), tables.csv(rows, sep=";", decimal=",")
    job = distill(tmp_path, model, *files, eval_set={"label": "y"})
    assert job.report.teacher.r2 == pytest.approx(1)
    error = refusal(tmp_path, model, tables.csv(ROWS.assign(y="$5")), transfer_set={"label": "y"})
    assert (error.code, error.param) == ("wrong_type", "transfer_set.label")
