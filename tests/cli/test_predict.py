"""`potstill predict` and `potstill.Student`, on students of arrays."""

import csv
import io
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from scipy.special import softmax

from potstill import InputError, Student
from potstill_cli.main import main
from tests.support import models

NAMES = ["zèbre, plains", "=SUM(A1)", "-1"]
DATA = models.rows(2500, seed=1)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    return models.distill(folder, teacher={"labels": NAMES}, training=models.ENOUGH)


@pytest.fixture(scope="module")
def logits(done):
    return onnxruntime.InferenceSession(done.onnx).run(None, {"x": DATA})[0]


def predict(done, data, output, *options):
    path = models.save(output.parent, "rows", data)
    arguments = ["predict", done.artifact("student.zip"), path, "-o", output, *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_npy_holds_the_logits_and_torch_is_never_imported(tmp_path, done, logits):
    # `None` in `sys.modules` makes an import fail, as it would where the package is absent.
    script = (
        "import sys; sys.modules.update(torch=None, onnx=None, potstill_engine=None);"
        "from potstill_cli.main import main; main()"
    )
    files = [done.artifact("student.zip"), models.save(tmp_path, "rows.npy", DATA)]
    output = tmp_path / "out.npy"
    subprocess.run([sys.executable, "-c", script, "predict", *files, "-o", output], check=True)
    np.testing.assert_allclose(np.load(output), logits, atol=1e-5)


def test_a_file_that_is_read_in_pieces_gives_one_array(tmp_path, done, logits):
    result = predict(done, np.tile(DATA, (150, 1)), tmp_path / "out.npy")
    assert "375,000 rows" in result.stderr
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), np.tile(logits, (150, 1)), atol=1e-5)


def test_csv_names_the_labels_and_defuses_formulas(tmp_path, done, logits):
    result = predict(done, {"old": -DATA, "new": DATA}, tmp_path / "out.csv", "--input", "new")
    assert result.exit_code == 0
    header, *lines = read_csv(tmp_path / "out.csv")
    labels, confidence = zip(*lines, strict=True)
    assert header == ["label", "confidence"]
    shown = np.array(["zèbre, plains", "'=SUM(A1)", "-1"])
    assert set(labels) == set(shown)
    assert list(labels) == shown[logits.argmax(axis=1)].tolist()
    np.testing.assert_allclose(np.float32(confidence), softmax(logits, 1).max(axis=1), atol=1e-5)


@pytest.mark.parametrize(("width", "header"), [(1, ["value"]), (2, ["value_0", "value_1"])])
def test_csv_holds_a_regressions_values(tmp_path, width, header):
    teacher = models.onnx_model(models.mlp((models.WIDTH, 8, width)))
    done = models.distill(tmp_path, teacher, task="regression")
    predict(done, DATA, tmp_path / "out.csv")
    first, *lines = read_csv(tmp_path / "out.csv")
    assert first == header
    np.testing.assert_allclose(np.float32(lines), done.student.predict(DATA), atol=1e-6)


def test_bad_rows_leave_the_earlier_output_as_it_was(tmp_path, done):
    (output := tmp_path / "out.csv").write_text("earlier")
    result = predict(done, models.rows(width=5), output)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: rows: ") and "(rows, 6)" in result.stderr
    assert output.read_text() == "earlier"
    assert not list(tmp_path.glob("*.part"))


def test_the_output_must_be_a_known_kind_and_not_the_data(tmp_path, done):
    result = predict(done, DATA, tmp_path / "out.txt")
    assert result.exit_code == 2 and ".npy or .csv" in result.stderr
    data = models.save(tmp_path, "rows.npy", DATA)
    assert predict(done, data, data).exit_code == 2
    assert (np.load(data) == DATA).all()


def test_a_student_runs_from_its_folder_on_rows_in_memory(done, logits):
    student = Student(done.artifact("student.zip").parent)
    assert student.labels == NAMES
    np.testing.assert_allclose(student.predict(DATA[:3].tolist()), logits[:3], atol=1e-5)
    with pytest.raises(InputError, match="Row 0, column 2"):
        student.predict([[0, 0, np.nan, 0, 0, 0]])


@pytest.mark.parametrize(
    ("name", "code"), [("student.json", "not_a_student"), ("student.onnx", "unreadable_file")]
)
def test_a_damaged_bundle_is_refused(tmp_path, done, name, code):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as bundle:
        for member in ("student.json", "student.onnx"):
            bundle.writestr(
                member, done.artifact(member).read_bytes()[: 50 if member == name else None]
            )
    with pytest.raises(InputError) as caught:
        Student(models.save(tmp_path, "student.zip", buffer.getvalue()))
    assert caught.value.code == code


def test_a_bare_onnx_file_is_not_a_student(done):
    with pytest.raises(InputError, match=r"Use a job's student\.zip"):
        Student(done.artifact("student.onnx"))
