"""Bad input ends a job before training, naming the file, the field, the cause and the fix."""

import pickle

import numpy as np
import pytest

from potstill import InputError, protocol
from potstill.limits import Limits
from potstill.packing import packed
from tests.support import models

ONNX = models.onnx_model().SerializeToString()


def with_value(value):
    data = models.rows()
    data[150, 4] = value
    return data


@pytest.mark.parametrize(("role", "name"), [("transfer_set", "data"), ("eval_set", "eval_data")])
@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (models.rows(width=5), "wrong_shape", ["(200, 5)", "(rows, 6)", "Save one row"]),
        (with_value(np.nan), "not_finite", ["Row 150, column 4", "NaN", "Fill in or drop"]),
        (with_value(-np.inf), "not_finite", ["Row 150, column 4", "infinite"]),
        (models.rows(0), "no_rows", ["no rows"]),
        (b"", "empty_file", ["empty"]),
        (pickle.dumps(models.rows()), "unsupported_data", ["pickle", "numpy.save"]),
        (models.rows().astype(object), "unsupported_data", ["objects", ".astype(float)"]),
    ],
    ids=["width", "nan", "infinity", "no rows", "empty", "pickle", "objects"],
)
def test_bad_data(tmp_path, role, name, content, code, words):
    error = models.refusal(tmp_path, **{name: content})
    assert (error.code, error.param) == (code, role)
    assert error.message.startswith(f"{name}: ")
    assert [word for word in words if word not in error.message] == []


@pytest.mark.parametrize(
    ("content", "code", "hint"),
    [
        (b"", "empty_file", "empty"),
        (ONNX[: len(ONNX) // 2], "unsupported_teacher", "truncated"),
        (b"<html>Not found</html>", "unsupported_teacher", "not ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\n", "lfs_pointer", "git lfs pull"),
        (models.rows(), "unsupported_teacher", "swapped"),
    ],
    ids=["empty", "truncated", "web page", "lfs pointer", "data"],
)
def test_bad_teachers(tmp_path, content, code, hint):
    error = models.refusal(tmp_path, content)
    assert (error.code, error.param) == (code, "teacher")
    assert error.message.startswith("model: ") and hint in error.message


def test_a_bad_eval_set_is_found_before_any_labelling(tmp_path):
    host = models.RecordingHost()
    with pytest.raises(InputError, match="eval_data: "):
        models.distill(tmp_path, eval_data=models.rows(width=2), host=host)
    assert not host.told(protocol.WroteShard)


def test_a_teacher_may_have_just_as_many_parameters_as_the_limit(tmp_path):
    count = models.distill(tmp_path, limits=Limits(max_parameters=323)).report.teacher.parameters
    assert count == 323
    error = models.refusal(tmp_path, limits=Limits(max_parameters=322))
    assert (error.code, error.param) == ("over_limit", "teacher")
    assert "323 parameters" in error.message and "POTSTILL_MAX_PARAMETERS" in error.message


def test_a_student_over_the_parameter_limit_is_refused(tmp_path):
    error = models.refusal(tmp_path, student={"hidden": [500]}, limits=Limits(max_parameters=1000))
    assert error.code == "over_limit"
    assert "student has 5,003 parameters" in error.message


@pytest.mark.parametrize(
    ("limit", "value"), [("max_unpacked_bytes", 999), ("max_archive_entries", 1)]
)
def test_archive_limits_hold_for_teachers_and_data(tmp_path, limit, value):
    limits = Limits(**{limit: value})
    folder = models.save(tmp_path, "model.onnx", ONNX).parent
    (folder / "notes.txt").write_text("notes")
    with packed(folder) as upload:
        teacher = models.refusal(tmp_path, upload, limits=limits)
    data = models.refusal(tmp_path, None, {"x": models.rows(), "y": np.ones(200)}, limits=limits)
    assert (teacher.param, data.param) == ("teacher", "transfer_set")
    for error in (teacher, data):
        assert error.code == "over_limit" and f"POTSTILL_{limit.upper()}" in error.message
