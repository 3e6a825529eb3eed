"""What differs on a GPU. `TEST_DEVICE=cuda:0` also runs every other test of the engine there."""

import numpy as np
import pytest
import torch

from potstill.inputs import ImageInput
from potstill.inputs.pixels import PixelScaling
from potstill_engine import checkpoints, devices
from potstill_engine.scaling import Scaler
from tests.engine.test_training import DyingHost, Interrupted
from tests.support import images, models, text

on_a_gpu = pytest.mark.skipif(models.DEVICE == "cpu", reason="TEST_DEVICE names no GPU")
TRAINING = {"epochs": 8, "synthetic_rows": 200}


def job_of(kind, folder):
    if kind == "mlp":
        return {"model": models.onnx_model(), "data": models.rows()}
    if kind in ("cnn", "pretrained"):
        teacher = text.zipped(images.timm_folder(folder)[1])
        upload = {"student_file": teacher} if kind == "pretrained" else {}
        return {"model": teacher, "data": images.pictures(200), "student": {"name": kind}, **upload}
    data = "\n".join(text.sentences()).encode()
    return {"model": text.saved(folder, text.classifier()), "data": data, "student": {"name": kind}}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_pixels_are_scaled_in_training_as_they_are_for_a_shipped_student(layout, dtype):
    scaling = PixelScaling(mean=[0.1, 0.5, 0.7], std=[0.2, 0.3, 0.4])
    taken = ImageInput(size=(16, 16), resize=16, layout=layout, dtype=dtype, scaling=scaling)
    pixels = images.pictures(4, 16, 16)
    scaled = Scaler(taken, models.DEVICE)(torch.from_numpy(pixels).to(models.DEVICE))
    np.testing.assert_array_equal(scaled.cpu().numpy(), taken.feed(pixels)[taken.name], strict=True)


def test_the_report_says_where_the_teacher_and_the_student_ran(tmp_path):
    done = models.distill(
        tmp_path, models.mlp().state_dict(), teacher={"architecture": models.RELU}
    )
    assert done.report.soft_labels.device == done.report.training.device == models.DEVICE


@on_a_gpu
@pytest.mark.parametrize("kind", ["mlp", "text_cnn", "static", "shallow", "cnn", "pretrained"])
def test_the_same_seed_gives_the_same_student(tmp_path, kind):
    job = job_of(kind, tmp_path)
    first, second = (models.distill(tmp_path, **job, training=TRAINING) for _ in range(2))
    assert first.onnx == second.onnx


@on_a_gpu
def test_rows_that_do_not_fit_give_the_same_student(tmp_path, monkeypatch):
    resident = models.distill(tmp_path, training=TRAINING)
    monkeypatch.setattr(devices, "_RESIDENT_SHARE", 0)
    assert models.distill(tmp_path, training=TRAINING).onnx == resident.onnx


def test_dropout_carries_on_from_a_checkpoint(tmp_path, monkeypatch):
    job = job_of("text_cnn", tmp_path) | {"training": TRAINING}
    whole, steps = models.distill(tmp_path, **job), iter(range(1, 1000))
    monkeypatch.setattr(checkpoints.Checkpoints, "due", lambda self: next(steps) == 7)
    with pytest.raises(Interrupted):
        models.distill(tmp_path, job=tmp_path / "job", host=DyingHost(), **job)
    resumed = models.distill(tmp_path, job=tmp_path / "job", **job)
    assert (resumed.report.training.resumed_from_step, resumed.onnx) == (7, whole.onnx)
