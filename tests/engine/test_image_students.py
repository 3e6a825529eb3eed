import csv

import numpy as np
import pytest
import transformers
from click.testing import CliRunner

from potstill_cli.main import main
from potstill_engine import material
from potstill_engine.pretrained import hugging_face
from tests.support import images, models, text

PICTURES, UNSEEN = images.pictures(200), images.pictures(200, seed=1)
SCALED = {"preprocess": {"scale": 255}}
ENOUGH = {"epochs": 20, "synthetic_rows": 400, "precision": "fp32"}


def truth(pictures):
    return models.outputs(images.convnet(), images.as_floats(pictures))


def test_a_cnn_copies_its_teacher_and_predicts_from_files(tmp_path):
    data = images.archive(tmp_path, images.named(PICTURES))
    done = models.distill(tmp_path, images.onnx_convnet(), data, teacher=SCALED, training=ENOUGH)
    assert done.report.settings["student"]["name"] == "cnn"
    unseen = images.archive(tmp_path, images.named(UNSEEN, ["=folder"]), "tgz")
    arguments = ["predict", done.artifact("student.zip"), unseen, "-o", tmp_path / "out.csv"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[0]["file"] == "'=folder/0000.png"
    assert np.mean([int(row["label"]) for row in rows] == truth(UNSEEN).argmax(axis=1)) > 0.8


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_student_of_arrays_takes_what_its_teacher_takes(tmp_path, channels_last):
    data = (PICTURES / np.float32(255)) if channels_last else images.as_floats(PICTURES)
    training = {"epochs": 1, "synthetic_rows": 32}
    done = models.distill(tmp_path, images.onnx_convnet(channels_last), data, training=training)
    assert done.student.run_feed({"x": data[:7]}).shape == (7, 3)


def test_each_synthetic_view_has_the_teachers_answer_to_that_view(tmp_path, monkeypatch):
    made, prepare = [], material.prepare
    monkeypatch.setattr(material, "prepare", lambda *given: made.append(prepare(*given)) or made[0])
    training = {"epochs": 1, "synthetic_rows": 100}
    models.distill(tmp_path, images.onnx_convnet(), PICTURES, teacher=SCALED, training=training)
    views = made[0].rows[made[0].synthetic]
    assert made[0].soft_labels[made[0].synthetic] == pytest.approx(truth(views), abs=1e-3)
    assert np.mean([(view == PICTURES).all(axis=(1, 2, 3)).any() for view in views]) < 0.2


def test_a_pretrained_student_is_useful_before_any_step(tmp_path):
    # The teacher's own layers, so that a new head can match it exactly.
    student = text.zipped(images.timm_folder(tmp_path)[1])
    done = models.distill(
        tmp_path,
        student,
        PICTURES,
        UNSEEN,
        student={"name": "pretrained"},
        student_file=student,
        training={"effort": "quick", "precision": "fp32"},
    )
    assert done.report.training.steps == 0
    answers = done.soft_labels() - done.soft_labels().mean(axis=1, keepdims=True)
    assert np.abs(done.student.predict(PICTURES) - answers).mean() < 0.2 * answers.std(0).mean()
    assert str(tmp_path).encode() not in done.onnx and b"site-packages" not in done.onnx


@pytest.mark.parametrize("kind", hugging_face.IMAGE_TYPES)
def test_a_student_from_transformers_takes_batches_of_any_size(tmp_path, kind):
    stages = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "groups_width": 8}
    blocks = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes = {
        "mobilenet_v2": {"depth_multiplier": 0.1},
        "swin": {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 2},
    }.get(kind, blocks if kind in ("deit", "vit") else stages)
    config = transformers.AutoConfig.for_model(kind, image_size=32, **sizes)
    config.architectures = []  # DeiT has two classifiers, and this picks the plain one.
    folder = tmp_path / "student"
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    done = models.distill(
        tmp_path,
        images.onnx_convnet(),
        PICTURES[:60],
        teacher=SCALED,
        student={"name": "pretrained"},
        student_file=text.zipped(folder),
        training={"effort": "quick", "precision": "fp32"},
    )
    together = done.student.predict(UNSEEN[:5])
    assert done.student.predict(UNSEEN[:1]) == pytest.approx(together[:1], abs=1e-3)


def test_folders_are_labels_and_classes_keep_a_subset(tmp_path):
    teacher = text.zipped(images.timm_folder(tmp_path)[1])
    data = images.archive(tmp_path, images.named(PICTURES[:40], ["set/cow", "set/ant"]))
    labelled = {"transfer_set": {"label_folders": True}}
    done = models.distill(tmp_path, teacher, data, teacher={"classes": ["cow", 0]}, **labelled)
    assert done.student.labels == ["ant", "cow"]
    assert done.report.rows.labelled == done.report.rows.trained
    error = models.refusal(tmp_path, teacher, data, teacher={"classes": ["ant", "bee"]}, **labelled)
    assert error.code == "unknown_label"


def test_a_few_unreadable_images_are_listed_and_many_fail_the_job(tmp_path):
    def with_broken(count):
        broken = {f"broken/{number}.jpg": b"\xff\xd8" for number in range(count)}
        return images.onnx_convnet(), images.archive(tmp_path, images.named(PICTURES) | broken)

    done = models.distill(tmp_path, *with_broken(2), teacher=SCALED)
    assert done.report.rows.skipped_files == ["broken/0.jpg", "broken/1.jpg"]
    assert (done.report.rows.skipped, done.report.rows.transfer) == (2, 200)
    assert "unreadable_images" in done.warnings
    assert "broken/0.jpg" in models.refusal(tmp_path, *with_broken(3), teacher=SCALED).message


def test_an_image_student_can_teach(tmp_path):
    first = models.distill(tmp_path, images.onnx_convnet(), PICTURES, teacher=SCALED)
    second = models.distill(tmp_path, first.artifact("student.zip"), PICTURES)
    assert second.soft_labels() == pytest.approx(first.student.predict(PICTURES), abs=1e-4)


@pytest.mark.parametrize("student", [{"name": "text_cnn"}, {"channels": [4] * 5}, {"hidden": [4]}])
def test_a_student_that_cannot_take_the_images_is_refused(tmp_path, student):
    teacher = images.onnx_convnet()
    error = models.refusal(tmp_path, teacher, PICTURES, teacher=SCALED, student=student)
    assert error.code == "wrong_student"
