import numpy as np
import pytest
from sklearn import metrics

from tests.support import models

UNSEEN = models.rows(300, seed=1)
ONE_VALUE = models.onnx_model(models.mlp((models.WIDTH, 8, 1)))


def test_outputs_of_very_different_sizes_are_all_copied_and_measured(tmp_path):
    model = models.mlp((models.WIDTH, 8, 2))
    scale, offset = np.float32([1e4, 1e-3]), np.float32([3e5, 0])
    values = models.outputs(model, UNSEEN) * scale + offset
    truth = values + scale * models.rows(300, seed=2, width=2)
    truth[:10] = np.nan
    done = models.distill(
        tmp_path,
        models.onnx_model(model, then=[("Mul", scale), ("Add", offset)]),
        eval_data={"x": UNSEEN, "y": truth},
        task="regression",
        eval_set={"label": "y"},
        training=models.ENOUGH,
    )
    report, predicted = done.report, done.student.predict(UNSEEN).astype(float)
    assert metrics.r2_score(values, predicted, multioutput="raw_values").min() > 0.95
    assert (report.task, report.settings["method"]["name"]) == ("regression", "logits")
    assert done.student.labels is None and report.fidelity.agreement is None

    assert report.fidelity.r2 == pytest.approx(metrics.r2_score(values, predicted), abs=1e-4)
    assert report.fidelity.rmse == pytest.approx(np.mean((values - predicted) ** 2) ** 0.5, 1e-3)
    assert report.fidelity.mae == pytest.approx(np.abs(values - predicted).mean(), 1e-3)
    assert report.teacher.r2 == pytest.approx(metrics.r2_score(truth[10:], values[10:]), 1e-4)
    assert report.student.r2 == pytest.approx(metrics.r2_score(truth[10:], predicted[10:]), 1e-4)


def test_inputs_far_from_zero_and_constant_columns_are_scaled_inside_the_student(tmp_path):
    model = models.mlp((models.WIDTH, 8, 1))
    spread, centre = np.float32([1, 1e3, 1e-3, 1, 1, 1]), np.float32([2e3, 0, 0, 0, 0, 7])
    weight, bias = model[0].weight.numpy(), model[0].bias.numpy()
    weight /= spread
    bias -= weight @ centre
    data, unseen = (x * spread * ([1] * 5 + [0]) + centre for x in (models.rows(), UNSEEN))
    done = models.distill(
        tmp_path, models.onnx_model(model), data, task="regression", training=models.ENOUGH
    )
    values = models.outputs(model, unseen.astype(np.float32))
    assert metrics.r2_score(values, done.student.predict(unseen)) > 0.95


def test_one_output_column_needs_a_task(tmp_path):
    error = models.refusal(tmp_path, ONE_VALUE)
    assert (error.code, error.param) == ("ambiguous_task", "task")


def test_several_columns_are_taken_for_classes_and_the_report_says_so(tmp_path):
    report = models.distill(tmp_path).report
    assert report.task == "classification"
    assert any("set `task` to regression" in note for note in report.notes)


def test_a_squeezed_output_is_one_value_a_row_and_a_poor_student_is_flagged(tmp_path):
    teacher = models.onnx_model(models.mlp((models.WIDTH, 8, 1)), then=[("Squeeze",)])
    done = models.distill(tmp_path, teacher, task="regression")
    assert done.student.predict(UNSEEN).shape == (300, 1)
    assert done.report.fidelity.r2 < 0.9
    assert "low_fidelity" in done.warnings


@pytest.mark.parametrize(
    ("spec", "param"),
    [
        ({"teacher": {"labels": ["a", "b"]}}, "teacher.labels"),
        ({"teacher": {"classes": [0, 1]}}, "teacher.classes"),
        ({"transfer_set": {"label": "names"}}, "transfer_set.label"),
    ],
)
def test_what_belongs_to_classes_is_refused(tmp_path, spec, param):
    data = {"x": models.rows(), "names": np.full(200, "ant")}
    assert models.refusal(tmp_path, ONE_VALUE, data, task="regression", **spec).param == param


def test_a_task_that_the_teacher_contradicts_is_refused(tmp_path):
    error = models.refusal(tmp_path, models.onnx_model(then=[("Softmax",)]), task="regression")
    assert (error.code, error.param) == ("wrong_task", "task")
