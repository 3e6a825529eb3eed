"""Each figure is worked out again here from the downloaded student."""

import base64
import io
from math import log

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics import confusion_matrix

from potstill import Student
from potstill_engine.evidence import classes
from potstill_engine.loop import Loop
from tests.support import images, models, text

TEACHER = models.mlp((models.WIDTH, 256, models.CLASSES))
DATA, UNSEEN = models.rows(600), models.rows(500, seed=1)
THEIRS = models.outputs(TEACHER, UNSEEN)
TRUTH = (THEIRS + models.rows(500, seed=2, width=3)).argmax(axis=1)
REGIONS = np.where(UNSEEN[:, 0] > 1, "north", "south")
NAMES = ["ant", "bee", "cow"]
EVAL = {"x": UNSEEN, "y": TRUTH, "region": REGIONS}


def run(folder, data=DATA, eval_data=EVAL, model=TEACHER, **spec):
    usual = {"teacher": {"labels": NAMES}, "eval_set": {"label": "y"}, "training": models.ENOUGH}
    usual["student"] = {"hidden": [16]}
    return models.distill(folder, models.onnx_model(model), data, eval_data, **usual | spec)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    return run(tmp_path_factory.mktemp("done"), eval_set={"label": "y", "slice": "region"})


@pytest.fixture(scope="module")
def ours(done):
    return done.student.predict(UNSEEN)


def test_classes_and_slices_come_worst_first(done, ours):
    agrees, evidence = ours.argmax(1) == THEIRS.argmax(1), done.report.evidence
    for groups, members in (
        (evidence.classes, np.take(NAMES, THEIRS.argmax(1))),
        (evidence.slices, REGIONS),
    ):
        assert {group.name for group in groups} == set(members)
        assert [group.fidelity for group in groups] == sorted(group.fidelity for group in groups)
        for group in groups:
            among = members == group.name
            assert (group.rows, group.fidelity) == (
                among.sum(),
                pytest.approx(agrees[among].mean()),
            )
            assert group.student_accuracy == pytest.approx(
                np.mean((ours.argmax(1) == TRUTH)[among])
            )
    assert evidence.confusion.counts == confusion_matrix(THEIRS.argmax(1), ours.argmax(1)).tolist()


def test_the_strongest_disagreement_comes_first(done, ours):
    distance = np.abs(softmax(ours, 1) - softmax(THEIRS, 1)).sum(1)
    row = np.argmax(distance * (ours.argmax(1) != THEIRS.argmax(1)))
    first = done.report.evidence.disagreements[0]
    assert (first.row, first.label) == (row, NAMES[TRUTH[row]])
    assert first.teacher.startswith(NAMES[THEIRS[row].argmax()])
    assert first.student.startswith(NAMES[ours[row].argmax()])
    assert first.shown.startswith(f"{UNSEEN[row, 0]:.4g}, ")


def test_the_fallback_table_holds_for_its_thresholds(done, ours):
    table = done.report.evidence.fallback
    assert table[0].agreement == done.report.fidelity.agreement < table[-1].agreement
    for line in table:
        sent = softmax(ours.astype(float), 1).max(1) < line.confidence
        answers = np.where(sent, THEIRS.argmax(1), ours.argmax(1))
        assert line.teacher_share == pytest.approx(sent.mean())
        assert line.agreement == pytest.approx(np.mean(answers == THEIRS.argmax(1)))


def test_dark_knowledge():
    logits = np.array([[5, 4, -9, -9], [4, 5, -9, -9], [0, -5, 5, -5]], np.float32)
    found = classes.dark_knowledge(logits, list("abcd"))
    assert found.most_nats == log(4)
    for point in found.entropy:
        expected = entropy(softmax(logits / point.temperature, 1), axis=1).mean()
        assert point.nats == pytest.approx(expected, abs=1e-5)
    assert [pair.classes for pair in found.alike[:2]] == [("a", "b"), ("a", "c")]


def test_calibration_error():
    logits = np.log([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 4).astype(np.float32)
    labels = np.array([0, 0, 1, 1, 1, 1, 1, 0])
    assert classes.calibration_error(logits, labels) == pytest.approx((0.45 + 0.1) / 2)


def test_the_curve_and_the_verdict(done):
    curve = {point.step: point.values["validation_loss"] for point in done.report.evidence.curve}
    assert curve == done.host.curve("validation_loss")
    assert f"{done.report.fidelity.agreement:.1%} of 500 unseen rows" in done.report.verdict
    assert done.report.control is None and done.report.int8 is None


def test_the_eight_bit_student_has_its_own_figures(tmp_path):
    done = run(tmp_path, student={"hidden": [64, 64]})
    small, figures = Student(done.artifact("student.zip"), int8=True), done.report.int8
    outputs = small.predict(UNSEEN)
    assert figures.bytes == done.artifact("student.int8.onnx").stat().st_size < len(done.onnx) / 2
    assert figures.fidelity.agreement == np.mean(outputs.argmax(1) == THEIRS.argmax(1))
    assert 0 < np.abs(outputs - done.student.predict(UNSEEN)).max() < 0.03 * np.abs(outputs).max()


def test_the_control_starts_from_the_same_weights_and_sees_only_labels(tmp_path, monkeypatch):
    starts, train = [], Loop.run

    def noting(loop, **limits):
        starts.append([parameter.tolist() for parameter in loop._learner.parameters()])
        return train(loop, **limits)

    monkeypatch.setattr(Loop, "run", noting)
    # Labels that contradict the teacher show whose answers each student learnt.
    labels = np.where(np.arange(600) < 200, (models.outputs(TEACHER, DATA).argmax(1) + 1) % 3, -1)
    eval_data = {"x": UNSEEN, "y": (THEIRS.argmax(1) + 1) % 3}
    done = run(tmp_path, {"x": DATA, "y": labels}, eval_data, transfer_set={"label": "y"})
    assert starts[0] == starts[1]
    assert done.report.control.labelled == done.report.rows.labelled
    assert done.report.control.accuracy > 0.75 and done.report.control.fidelity < 0.15
    assert done.report.fidelity.agreement > 0.8


def test_texts_and_thumbnails_are_shown(tmp_path):
    rows = [f"{sentence}\x07,{'ab'[at % 2]}" for at, sentence in enumerate(text.sentences())]
    data = text.file_of(tmp_path, "texts.csv", ["text,source", *rows])
    teacher, sliced = text.saved(tmp_path, text.classifier()), {"slice": "source", "input": "text"}
    evidence = models.distill(tmp_path, teacher, data, transfer_set=sliced).report.evidence
    assert evidence.disagreements[0].shown == text.sentences()[evidence.disagreements[0].row] + " "
    assert {group.name for group in evidence.slices} == {"a", "b"}

    archive = images.archive(tmp_path, images.named(pictures := images.pictures()))
    done = models.distill(tmp_path, images.onnx_convnet(), archive, teacher={"preprocess": {}})
    first = done.report.evidence.disagreements[0]
    thumbnail = np.asarray(Image.open(io.BytesIO(base64.b64decode(first.thumbnail))).convert("RGB"))
    assert first.shown == f"pictures/{first.row:04}.png"
    assert np.abs(thumbnail.astype(int) - pictures[first.row]).mean() < 15


def test_a_sound_job_has_no_warnings(done):
    assert done.warnings <= {"student_not_much_faster"}  # So small a teacher is all overhead.


ANSWERS = models.outputs(TEACHER, DATA).argmax(axis=1)
PROBLEMS = {
    "low_fidelity": {"training": {"epochs": 1, "synthetic_rows": 0, "learning_rate": 1e-6}},
    "student_too_small": {"student": {"hidden": [1]}},
    "student_not_much_smaller": {"student": {"hidden": [256]}},
    "student_not_much_faster": {"student": {"hidden": [256, 256]}},
    "teacher_unevaluated": {"eval_set": {}},
    "teacher_near_chance": {"eval_data": {"x": UNSEEN, "y": TRUTH[::-1].copy()}},
    "teacher_predicts_one_class": {"data": DATA[ANSWERS == 0]},
    "classes_missing": {"data": DATA[ANSWERS != 0]},
    "transfer_set_unlike_eval_set": {"eval_data": {"x": UNSEEN + 1.5, "y": TRUTH}},
    "eval_rows_in_transfer_set": {"data": np.r_[DATA, UNSEEN[:5]]},
    "too_few_rows_to_judge": {"eval_data": {"x": UNSEEN[:50], "y": TRUTH[:50]}},
}


@pytest.mark.parametrize("code", PROBLEMS)
def test_each_problem_gets_its_warning(tmp_path, code):
    assert code in run(tmp_path, **PROBLEMS[code]).warnings


@pytest.mark.parametrize(
    ("licence", "warns"), [("apache-2.0", False), ("cc-by-4.0", False), ("cc-by-nc-4.0", True)]
)
def test_a_restrictive_licence_is_flagged(tmp_path, licence, warns):
    folder = text.folder_of(tmp_path, text.classifier())
    (folder / "README.md").write_text(f"---\nlicense: {licence}\n---\n")
    done = models.distill(
        tmp_path, text.zipped(folder), text.file_of(tmp_path, "a.txt", text.sentences())
    )
    assert ("teacher_licence" in done.warnings) == warns
    assert done.report.provenance["teacher_licence"] == licence
    assert set(done.report.provenance["sha256"]) == {"teacher", "transfer_set"}


@pytest.mark.parametrize("eval_data", [UNSEEN, {"x": UNSEEN}, {"x": UNSEEN, "region": REGIONS[:9]}])
def test_a_slice_that_is_not_there_is_refused(tmp_path, eval_data):
    error = models.refusal(tmp_path, None, DATA, eval_data, eval_set={"slice": "region"})
    assert error.param == "eval_set.slice"
