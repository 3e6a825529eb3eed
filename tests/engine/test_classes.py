"""Class names, the classes to keep, and a user's labels matched to them."""

import numpy as np
import pytest

from tests.support import models

NAMES = ["zebra", "ant", "moth"]  # Not in sorted order, which is how other tools number labels.
DATA = models.rows(seed=1)
LOGITS = models.outputs(models.mlp(), DATA)
ANSWERS = LOGITS.argmax(axis=1)


def labelled(labels, /, **teacher):
    return {"eval_data": {"x": DATA, "y": labels}, "eval_set": {"label": "y"}, "teacher": teacher}


@pytest.mark.parametrize(
    ("names", "spelt"),
    [
        (NAMES, NAMES),
        (NAMES, [b"zebra", b"ant", b"moth"]),
        (NAMES, [" Zebra", "ANT", "moth "]),
        (NAMES, [0, 1, 2]),
        (None, [0.0, 1.0, 2.0]),
        (["2", "0", "1"], [2, 0, 1]),
        (["-1", "0", "1"], [-1, 0, 1]),
    ],
    ids=["names", "bytes", "case", "indices", "floats", "numbers as names", "minus one as a class"],
)
def test_labels_are_matched_by_name(tmp_path, names, spelt):
    labels = np.array(spelt)[ANSWERS]
    labels[:20] = np.array(spelt)[(ANSWERS[:20] + 1) % 3]
    report = models.distill(tmp_path, **labelled(labels, labels=names)).report
    assert report.teacher.accuracy == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("spelt", "blank"), [([0, 1, 2], -1), ([0.0, 1.0, 2.0], np.nan), (NAMES, "")]
)
def test_a_blank_label_marks_an_unlabelled_row(tmp_path, spelt, blank):
    labels = np.array(spelt)[ANSWERS]
    labels[50:] = blank
    done = models.distill(
        tmp_path,
        data={"x": DATA, "y": labels},
        transfer_set={"label": "y"},
        teacher={"labels": NAMES},
    )
    assert done.report.rows.labelled == (done.soft_labels("part")[:50] == "train").sum()
    assert done.report.teacher.accuracy == 1


@pytest.mark.parametrize(("spelt", "stranger"), [(NAMES, "wasp"), ([0, 1, 2], 3), ([0.0] * 3, 0.5)])
def test_an_unknown_label_is_refused_with_its_row(tmp_path, spelt, stranger):
    labels = np.array(spelt)[ANSWERS]
    labels[41] = stranger
    error = models.refusal(tmp_path, **labelled(labels, labels=NAMES))
    assert (error.code, error.param) == ("unknown_label", "eval_set.label")
    assert all(part in error.message for part in ("Row 41 ", str(stranger), "zebra, ant, moth"))


def test_one_hot_labels_are_refused(tmp_path):
    error = models.refusal(tmp_path, **labelled(np.eye(3)[ANSWERS]))
    assert error.code == "wrong_shape"
    assert "one-hot" in error.message


@pytest.mark.parametrize("classes", [[2, 0], ["moth", "zebra"]])
def test_kept_classes_stay_in_the_teachers_order(tmp_path, classes):
    labels = np.array(["zebra", "moth"])[LOGITS[:, [0, 2]].argmax(axis=1)]
    done = models.distill(tmp_path, data=DATA, **labelled(labels, labels=NAMES, classes=classes))
    assert done.student.labels == ["zebra", "moth"]
    assert done.student.predict(DATA).shape == (len(DATA), 2)
    np.testing.assert_allclose(done.soft_labels(), LOGITS[:, [0, 2]], atol=1e-4)
    assert done.report.teacher.accuracy == 1


@pytest.mark.parametrize(
    ("teacher", "code", "param"),
    [
        ({"labels": ["yes", "no"]}, "wrong_class_count", "teacher.labels"),
        ({"classes": [0, 3]}, "unknown_class", "teacher.classes"),
        ({"classes": [0, -1]}, "unknown_class", "teacher.classes"),
        ({"labels": NAMES, "classes": ["ant", "wasp"]}, "unknown_class", "teacher.classes"),
        ({"labels": NAMES, "classes": ["ant", 1]}, "unknown_class", "teacher.classes"),
    ],
)
def test_classes_that_the_teacher_lacks_are_refused(tmp_path, teacher, code, param):
    error = models.refusal(tmp_path, teacher=teacher)
    assert (error.code, error.param) == (code, param)
