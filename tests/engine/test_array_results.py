"""The report, recomputed from the exported file, and the artifacts."""

import hashlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
import safetensors.torch
from onnx.reference import ReferenceEvaluator
from scipy import stats
from scipy.special import softmax
from torch import nn

from potstill import PotstillError, Report, protocol
from potstill_engine.students.mlp import Mlp
from tests.support import models

TEACHER = models.mlp((models.WIDTH, 64, models.CLASSES))
DATA, UNSEEN = models.rows(400), models.rows(300, seed=1)
TRUTH = (models.outputs(TEACHER, UNSEEN) + models.rows(300, seed=2, width=3)).argmax(axis=1)
NAMES = ["zebra", "ant", "moth"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    return models.distill(
        tmp_path_factory.mktemp("done"),
        models.onnx_model(TEACHER),
        DATA,
        {"x": UNSEEN, "y": TRUTH},
        teacher={"labels": NAMES},
        eval_set={"label": "y"},
        student={"hidden": [7, 5]},
        training=models.ENOUGH | {"epochs": 240},
    )


def exported(done, data):
    """The student's logits by ONNX's reference implementation, which shares no code with ours."""
    return ReferenceEvaluator(onnx.load_from_string(done.onnx)).run(None, {"x": data})[0]


def assert_fidelity(done, teacher, data):
    ours, theirs = exported(done, data), models.outputs(teacher, data)
    agreed = int((ours.argmax(axis=1) == theirs.argmax(axis=1)).sum())
    assert 0 < agreed < len(data)
    interval = stats.binomtest(agreed, len(data)).proportion_ci(0.95, method="wilson")
    kl = stats.entropy(softmax(theirs, axis=1), softmax(ours, axis=1), axis=1).mean()
    assert done.report.fidelity.agreement == pytest.approx(agreed / len(data))
    assert done.report.fidelity.agreement_interval == pytest.approx(tuple(interval), abs=1e-6)
    assert done.report.fidelity.kl == pytest.approx(kl, rel=1e-3)


def test_fidelity_and_accuracy_are_those_of_the_exported_file(done):
    assert_fidelity(done, TEACHER, UNSEEN)
    for figures, logits in (
        (done.report.student, exported(done, UNSEEN)),
        (done.report.teacher, models.outputs(TEACHER, UNSEEN)),
    ):
        assert figures.accuracy == pytest.approx(np.mean(logits.argmax(axis=1) == TRUTH))
    assert done.warnings <= {"student_not_much_faster"}  # So small a teacher is all overhead.


def test_without_an_eval_set_the_figures_come_from_held_out_rows(tmp_path):
    done = models.distill(tmp_path)
    held_out = models.rows()[done.soft_labels("part") == "held_out"]
    assert_fidelity(done, models.mlp(), held_out)
    counts = done.report.rows
    assert (counts.evaluated, counts.evaluated_from) == (len(held_out), "transfer_set")
    assert counts.trained + counts.validation + counts.evaluated == counts.transfer == 200
    assert done.report.student.accuracy is None
    assert any("teacher may have trained on them" in note for note in done.report.notes)


def test_rows_and_sizes_are_counted(done):
    report = done.report
    assert (report.rows.transfer, report.rows.synthetic, report.rows.evaluated) == (400, 600, 300)
    assert report.rows.evaluated_from == "eval_set"
    assert report.student.parameters == (6 + 1) * 7 + (7 + 1) * 5 + (5 + 1) * 3
    assert report.student.bytes == len(done.onnx)
    assert report.teacher.parameters == (6 + 1) * 64 + (64 + 1) * 3
    assert report.teacher.bytes == models.onnx_model(TEACHER).ByteSize()


def test_the_student_is_exactly_the_layers_asked_for(done):
    operators = [node.op_type for node in onnx.load_from_string(done.onnx).graph.node]
    assert operators == ["Gemm", "Relu", "Gemm", "Relu", "Gemm"]
    plain = nn.Sequential(nn.Linear(6, 7), nn.ReLU(), nn.Linear(7, 5), nn.ReLU(), nn.Linear(5, 3))
    plain.load_state_dict(safetensors.torch.load_file(done.artifact("student.safetensors")))
    np.testing.assert_allclose(models.outputs(plain, UNSEEN), exported(done, UNSEEN), atol=1e-4)


def test_the_recorded_settings_make_the_same_student_again(tmp_path):
    first = models.distill(tmp_path, training={"epochs": 2})
    settings = first.report.settings
    assert None not in [value for part in settings.values() for value in part.values()]
    assert models.distill(tmp_path, **settings).onnx == first.onnx


def test_the_report_and_manifest_files_say_what_was_done(done):
    assert Report.model_validate_json(done.artifact("report.json").read_bytes()) == done.report
    manifest = json.loads(done.artifact("student.json").read_bytes())
    assert (manifest["labels"], manifest["architecture"]["hidden"]) == (NAMES, [7, 5])
    teacher = (done.folder / protocol.INPUTS / "teacher").read_bytes()
    assert manifest["provenance"]["sha256"]["teacher"] == hashlib.sha256(teacher).hexdigest()


def test_soft_labels_are_the_teachers_in_the_files_order(done):
    logits = models.outputs(TEACHER, DATA)
    assert done.soft_labels("row").tolist() == list(range(len(DATA)))
    np.testing.assert_allclose(done.soft_labels(), logits, atol=1e-4)
    assert (done.soft_labels("label") == np.array(NAMES)[logits.argmax(axis=1)]).all()


def test_the_bundle_holds_the_student_and_none_of_the_users_rows(done):
    with zipfile.ZipFile(done.artifact("student.zip")) as bundle:
        files = {name: bundle.read(name) for name in bundle.namelist()}
    assert set(files) == {"student.json", "student.onnx", "student.safetensors"}
    assert all(content == done.artifact(name).read_bytes() for name, content in files.items())
    everything = b"".join(files.values())
    for row in np.r_[DATA, UNSEEN]:
        assert row[:2].tobytes() not in everything
        assert str(row[0]).encode() not in everything


def test_a_file_that_differs_from_the_trained_student_fails_the_job(tmp_path, monkeypatch):
    export = Mlp.export

    def faulty(self):
        good = export(self)
        model = onnx.load_from_string(good.onnx)
        next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Tanh"
        return replace(good, onnx=model.SerializeToString())

    monkeypatch.setattr(Mlp, "export", faulty)
    with pytest.raises(PotstillError) as caught:
        models.distill(tmp_path, job=tmp_path / "job")
    assert caught.value.code == "export_mismatch"
    assert not list(tmp_path.rglob("student.zip"))


@pytest.mark.parametrize(
    ("code", "job"),
    [
        ("low_fidelity", {"student": {"hidden": [1]}}),
        ("student_not_much_smaller", {"student": {"hidden": [64]}}),
        ("too_few_rows_to_judge", {"eval_data": UNSEEN[:20]}),
        ("eval_rows_in_transfer_set", {"eval_data": np.r_[UNSEEN, models.rows()[:3]]}),
        ("teacher_predicts_one_class", {"data": models.rows() + 255}),
    ],
)
def test_a_doubtful_result_comes_with_a_warning(tmp_path, code, job):
    assert code in models.distill(tmp_path, **job).warnings
