"""ONNX teachers that take one numeric tensor, and earlier students."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, log_softmax, softmax

from potstill.packing import packed
from tests.support import models

LOGITS = models.outputs(models.mlp(), models.rows())


def with_external_weights(folder, location=None):
    folder.mkdir()
    path = folder / "model.onnx"
    options = {"location": "model.onnx.data", "size_threshold": 0}
    onnx.save(models.onnx_model(), path, save_as_external_data=True, **options)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location" and location:
                entry.value = location
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    "options",
    [{}, {"batch": 1}, {"batch": 7}, {"batch": 7, "then": [("Reshape", [7, models.CLASSES])]}],
    ids=["free", "1", "7", "7 in a reshape"],
)
def test_whatever_the_teachers_batch_size_the_students_is_free(tmp_path, options):
    done = models.distill(tmp_path, models.onnx_model(**options))
    np.testing.assert_allclose(done.soft_labels(), LOGITS, atol=1e-4)
    assert done.student.predict(models.rows(13)).shape == (13, models.CLASSES)
    assert done.report.teacher.parameters == sum(p.numel() for p in models.mlp().parameters())


@pytest.mark.parametrize(
    ("shape", "dtype"), [([6], "float64"), ([1, 2, 3], "float32"), ([6], "uint8")]
)
def test_the_student_takes_the_teachers_input(tmp_path, shape, dtype):
    teacher = models.onnx_model(shape=shape, dtype=dtype)
    data = np.random.default_rng(0).integers(0, 5, (200, *shape))
    done = models.distill(tmp_path, teacher, data, training={"epochs": 1, "synthetic_rows": 50})
    student = onnx.load_from_string(done.onnx)
    onnx.checker.check_model(student, full_check=True)
    assert list(student.graph.input) == list(teacher.graph.input)
    expected = models.outputs(models.mlp(), data.reshape(200, -1).astype(np.float32))
    np.testing.assert_allclose(done.soft_labels(), expected, atol=1e-3)


@pytest.mark.parametrize("last", ["Softmax", "LogSoftmax"])
def test_probabilities_get_no_second_softmax(tmp_path, last):
    done = models.distill(tmp_path, models.onnx_model(then=[(last,)]))
    np.testing.assert_allclose(done.soft_labels(), log_softmax(LOGITS, axis=1), atol=1e-3)


@pytest.mark.parametrize("then", [[("Hardmax",)], [("Hardmax",), ("Log",)]], ids=["0", "-inf"])
def test_a_class_that_the_teacher_rules_out_still_has_a_finite_logit(tmp_path, then):
    done = models.distill(tmp_path, models.onnx_model(then=then))
    assert np.isfinite(done.soft_labels()).all()
    expected = np.eye(models.CLASSES)[LOGITS.argmax(axis=1)]
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1), expected, atol=1e-6)


@pytest.mark.parametrize("then", [[], [("Sigmoid",)]], ids=["logit", "probability"])
def test_one_score_for_two_classes_becomes_two_logits(tmp_path, then):
    model = models.mlp((models.WIDTH, 8, 1))
    done = models.distill(tmp_path, models.onnx_model(model, then=then), task="classification")
    positive = expit(models.outputs(model, models.rows())[:, 0])
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1)[:, 1], positive, atol=1e-4)
    assert done.student.predict(models.rows(5)).shape == (5, 2)


def test_a_multi_label_teacher_is_refused_and_never_softmaxed(tmp_path):
    error = models.refusal(tmp_path, models.onnx_model(then=[("Sigmoid",)]))
    assert error.code == "multi_label_teacher"
    assert "set `task` to regression" in error.message


def test_dropout_left_on_is_refused(tmp_path):
    error = models.refusal(tmp_path, models.onnx_model(then=[("Dropout", np.float32(0.5), True)]))
    assert error.code == "teacher_in_training_mode"
    assert "model.eval()" in error.message


def test_of_several_outputs_the_user_names_the_one_to_copy(tmp_path):
    teacher = models.onnx_model()
    teacher.graph.node.append(helper.make_node("Neg", ["y"], ["opposite"]))
    teacher.graph.output.append(helper.make_tensor_value_info("opposite", TensorProto.FLOAT, None))
    error = models.refusal(tmp_path, teacher)
    assert (error.code, error.param) == ("ambiguous_output", "teacher.output")
    assert "y, opposite" in error.message
    done = models.distill(tmp_path, teacher, teacher={"output": "opposite"})
    np.testing.assert_allclose(done.soft_labels(), -LOGITS, atol=1e-4)


def test_a_teacher_without_scores_is_refused(tmp_path):
    teacher = models.onnx_model(then=[("ArgMax",)])
    teacher.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    assert models.refusal(tmp_path, teacher).code == "no_scores"


def test_a_teacher_that_answers_nan_is_refused_with_the_row(tmp_path):
    data = models.rows()
    data[123] = 3e38
    error = models.refusal(tmp_path, None, data)
    assert error.code == "teacher_not_finite"
    assert "row 123 " in error.message


def test_a_custom_operator_is_refused(tmp_path):
    teacher = models.onnx_model(then=[("Mystery",)])
    teacher.graph.node[-1].domain = "com.example"
    teacher.opset_import.append(helper.make_opsetid("com.example", 1))
    error = models.refusal(tmp_path, teacher)
    assert error.code == "unsupported_operator"
    assert "Mystery" in error.message and "com.example" in error.message


def test_external_weights_travel_with_the_model_in_one_zip(tmp_path):
    with packed(with_external_weights(tmp_path / "export")) as upload:
        done = models.distill(tmp_path, upload)
    np.testing.assert_allclose(done.soft_labels(), LOGITS, atol=1e-4)


def test_external_weights_that_were_not_sent_are_asked_for(tmp_path):
    error = models.refusal(tmp_path, with_external_weights(tmp_path / "export"))
    assert error.code == "missing_weights"
    assert "model.onnx.data" in error.message and "one zip" in error.message


@pytest.mark.parametrize("prefix", ["", "../" * 30], ids=["absolute", "relative"])
def test_external_weights_outside_the_zip_are_not_read(tmp_path, prefix):
    outside = tmp_path / "export" / "model.onnx.data"
    with packed(with_external_weights(tmp_path / "export", f"{prefix}{outside}")) as upload:
        assert models.refusal(tmp_path, upload).code == "missing_weights"


def test_external_weights_in_a_subgraph_are_checked_too(tmp_path):
    weights = numpy_helper.from_array(np.ones(3, np.float32), "inner")
    onnx.external_data_helper.set_external_data(weights, str(models.save(tmp_path, "w", bytes(12))))
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, [3])
    branch = helper.make_graph([], "branch", [], [result], [weights])
    teacher = models.onnx_model()
    teacher.graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
    teacher.graph.node.append(
        helper.make_node("If", ["always"], ["chosen"], then_branch=branch, else_branch=branch)
    )
    assert models.refusal(tmp_path, teacher).code == "missing_weights"


def test_a_zip_with_two_models_is_refused(tmp_path):
    path = with_external_weights(tmp_path / "export")
    shutil.copy(path, path.with_name("other.onnx"))
    with packed(path.parent) as upload:
        error = models.refusal(tmp_path, upload)
    assert error.code == "ambiguous_teacher"
    assert "model.onnx, other.onnx" in error.message


def test_an_architecture_does_not_apply_to_onnx(tmp_path):
    error = models.refusal(tmp_path, teacher={"architecture": models.RELU})
    assert (error.code, error.param) == ("inapplicable", "teacher.architecture")


def test_an_earlier_student_teaches_with_its_class_names(tmp_path):
    first = models.distill(tmp_path, teacher={"labels": ["ant", "bee", "cat"]})
    second = models.distill(tmp_path, first.artifact("student.zip"), student={"hidden": [4]})
    np.testing.assert_allclose(
        second.soft_labels(), first.student.predict(models.rows()), atol=1e-5
    )
    assert second.student.labels == ["ant", "bee", "cat"]
    assert second.report.teacher.parameters == first.report.student.parameters
    assert second.report.teacher.bytes == first.report.student.bytes
