"""Seeds, the choice of weights, checkpoints, divergence and the time limit."""

import itertools
import time

import numpy as np
import pytest
import torch

from potstill import InputError, protocol
from potstill_engine import checkpoints
from potstill_engine.optimiser import Optimiser
from tests.support import models

STEPS = 120
# 154 training rows and 102 synthetic ones make 4 steps an epoch.
TRAINING = {"epochs": STEPS // 4, "batch_size": 64, "synthetic_rows": 102}


class Interrupted(Exception):
    pass


class DyingHost(models.RecordingHost):
    def tell(self, message):
        if isinstance(message, protocol.WroteCheckpoint):
            raise Interrupted


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return models.distill(tmp_path_factory.mktemp("whole"), training=TRAINING)


def interrupt(folder, step, **spec):
    """The folder of a job that died just after its checkpoint at `step`."""
    asked = itertools.count(1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(checkpoints.Checkpoints, "due", lambda self: next(asked) == step)
        models.distill(folder, job=folder / "job", host=DyingHost(), training=TRAINING, **spec)
    return folder / "job"


def after_each_step(monkeypatch, action):
    step = Optimiser.step

    def watched(self, gradients, number, rate):
        step(self, gradients, number, rate)
        with torch.no_grad():
            action(self.parameters, number, rate)

    monkeypatch.setattr(Optimiser, "step", watched)


def agreement(done, teacher=None):
    unseen = models.rows(1000, seed=1)
    expected = models.outputs(teacher or models.mlp(), unseen).argmax(axis=1)
    return np.mean(done.student.predict(unseen).argmax(axis=1) == expected)


def test_with_no_settings_the_student_is_small_and_faithful(tmp_path):
    teacher = models.mlp((models.WIDTH, 64, 64, models.CLASSES))
    done = models.distill(
        tmp_path, models.onnx_model(teacher), models.rows(500), training={"effort": "quick"}
    )
    assert agreement(done, teacher) > 0.85
    assert done.report.student.parameters * 4 <= done.report.teacher.parameters
    assert done.report.rows.synthetic > 0


def test_the_same_seed_gives_the_same_student_and_it_defaults_to_zero(tmp_path, uninterrupted):
    again = models.distill(tmp_path, training=TRAINING | {"seed": 0})
    assert again.onnx == uninterrupted.onnx


def test_another_seed_gives_another_student_on_the_same_split(tmp_path, uninterrupted):
    other = models.distill(tmp_path, training=TRAINING | {"seed": 1})
    assert other.onnx != uninterrupted.onnx
    assert (other.soft_labels("part") == uninterrupted.soft_labels("part")).all()


def test_the_rate_warms_up_to_the_one_asked_for_and_decays_to_nothing(tmp_path, monkeypatch):
    rates = []
    after_each_step(monkeypatch, lambda _, step, rate: rates.append(rate))
    models.distill(tmp_path, training=TRAINING | {"learning_rate": 0.02})
    peak = np.argmax(rates)
    assert (len(rates), rates[peak]) == (STEPS, pytest.approx(0.02))
    assert 0 < peak < STEPS / 10
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
    assert rates[-1] < 0.02 / 100


def test_the_best_weights_are_kept_and_not_the_last(tmp_path, monkeypatch):
    def spoil(parameters, step, rate):
        if step == STEPS - 1:
            parameters[0].neg_()

    after_each_step(monkeypatch, spoil)
    done = models.distill(tmp_path, training=TRAINING)
    losses = done.host.curve("validation_loss")
    assert done.report.training.best_step == min(losses, key=losses.get) < STEPS
    assert done.host.curve("validation_fidelity")[STEPS] < 0.5
    assert agreement(done) > 0.8


@pytest.mark.parametrize("step", [1, 70, 83, STEPS])
def test_a_resumed_job_gives_the_very_same_student(tmp_path, uninterrupted, step):
    resumed = models.distill(tmp_path, job=interrupt(tmp_path, step), training=TRAINING)
    assert resumed.report.training.resumed_from_step == step
    assert resumed.report.training.best_step == uninterrupted.report.training.best_step
    assert resumed.onnx == uninterrupted.onnx
    whole = uninterrupted.host.curve("train_loss")
    assert resumed.host.curve("train_loss") == {at: whole[at] for at in whole if at > step}


@pytest.mark.parametrize("keep", [0, 100, -1], ids=["empty", "half a header", "a byte short"])
def test_a_damaged_checkpoint_only_costs_the_time_to_train_again(tmp_path, uninterrupted, keep):
    job = interrupt(tmp_path, 30)
    path = job / protocol.CHECKPOINT
    path.write_bytes(path.read_bytes()[:keep])
    again = models.distill(tmp_path, job=job, training=TRAINING)
    assert again.report.training.resumed_from_step == 0
    assert again.onnx == uninterrupted.onnx


def test_a_checkpoint_made_with_other_settings_is_not_used(tmp_path, uninterrupted):
    job = interrupt(tmp_path, 30, method={"temperature": 9})
    again = models.distill(tmp_path, job=job, training=TRAINING)
    assert again.report.training.resumed_from_step == 0
    assert again.onnx == uninterrupted.onnx


def test_after_diverging_training_goes_back_and_slows_down(tmp_path, monkeypatch):
    rates = []

    def overflow_once(parameters, step, rate):
        if step == 30:
            rates.append(rate)
            if len(rates) == 1:
                parameters[0].fill_(torch.nan)

    after_each_step(monkeypatch, overflow_once)
    done = models.distill(tmp_path, training=TRAINING)
    assert len(rates) == 2 and rates[1] < rates[0] / 2
    assert "diverged" in done.warnings
    assert done.report.training.steps == STEPS
    assert agreement(done) > 0.6


def test_a_job_that_keeps_diverging_fails_by_name(tmp_path, monkeypatch):
    after_each_step(monkeypatch, lambda parameters, *_: parameters[0].fill_(torch.inf))
    with pytest.raises(InputError, match=r"Lower `training\.learning_rate`") as caught:
        models.distill(tmp_path, training=TRAINING)
    assert (caught.value.code, caught.value.param) == ("diverged", "training.learning_rate")


def test_a_far_too_high_rate_gives_a_flagged_student(tmp_path):
    done = models.distill(
        tmp_path, student={"hidden": [8] * 8}, training=TRAINING | {"learning_rate": 10}
    )
    assert np.isfinite(done.student.predict(models.rows())).all()
    assert "low_fidelity" in done.warnings


def test_max_seconds_stops_training_and_keeps_the_student(tmp_path, monkeypatch):
    steps = []
    after_each_step(monkeypatch, lambda _, step, rate: steps.append(step))
    monkeypatch.setattr(time, "monotonic", lambda: len(steps) / 8)
    done = models.distill(tmp_path, training=TRAINING | {"max_seconds": 5})
    assert done.report.training.steps == done.report.training.best_step == 40
    assert "cut_short" in done.warnings
    assert agreement(done) > 0.7


def test_progress_passes_through_the_stages_in_order(uninterrupted):
    told = uninterrupted.host.told(protocol.Progress)
    stages = list(dict.fromkeys(message.stage for message in told))
    assert stages == ["read", "label", "train", "evaluate", "export"]
    assert [message.progress for message in told] == sorted(message.progress for message in told)
    assert list(uninterrupted.report.seconds) == stages
