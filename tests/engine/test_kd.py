"""The losses, against formulas that are worked out here in NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from potstill.spec import KdMethod
from potstill_engine.learner import Batch
from potstill_engine.methods import Setting
from potstill_engine.methods.kd import Kd, soft_loss
from tests.support import models

STUDENT, TEACHER = 2 * np.random.default_rng(0).standard_normal((2, 8, 5))


def kl(student, teacher, temperature):
    log_q, log_p = (log_softmax(logits / temperature, axis=1) for logits in (student, teacher))
    return (np.exp(log_p) * (log_p - log_q)).sum(axis=1).mean()


def value_and_gradient(loss, student=STUDENT):
    logits = torch.tensor(student, requires_grad=True)
    value = loss(logits)
    value.backward()
    return value.item(), logits.grad.numpy()


def soft(temperature, student=STUDENT, teacher=TEACHER):
    return value_and_gradient(lambda s: soft_loss(s, torch.tensor(teacher), temperature), student)


def kd(labels, **options):
    setting = Setting(SimpleNamespace(class_names=list("abcde")), labels is not None, 2.0, None)
    method = Kd(KdMethod(**options), setting)
    targets = None if labels is None else torch.tensor(labels, dtype=torch.float32)
    batch = Batch(torch.empty(0), torch.tensor(TEACHER), targets)
    return value_and_gradient(lambda logits: method.loss(logits, batch))


@pytest.mark.parametrize("temperature", [0.5, 1, 3, 20])
def test_the_soft_term_is_t_squared_kl_with_gradient_t_times_q_minus_p(temperature):
    value, gradient = soft(temperature)
    q, p = (softmax(logits / temperature, axis=1) for logits in (STUDENT, TEACHER))
    assert value == pytest.approx(temperature**2 * kl(STUDENT, TEACHER, temperature))
    np.testing.assert_allclose(gradient * len(STUDENT), temperature * (q - p), atol=1e-12)


def test_a_known_value():
    # KL((¾, ¼)‖(½, ½)). The other direction would give 0.1438.
    value, _ = soft(1, np.zeros((1, 2)), np.log([[0.75, 0.25]]))
    assert value == pytest.approx(0.130812, abs=1e-6)


def test_a_high_temperature_tends_to_matching_zero_mean_logits():
    difference = STUDENT - TEACHER
    matching = (difference - difference.mean(axis=1, keepdims=True)) / difference.size
    gaps = [np.abs(soft(temperature)[1] - matching).max() for temperature in (1, 10, 100, 1000)]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < 0.01 * np.abs(matching).max()


def test_a_batch_gives_the_mean_of_its_halves():
    whole, gradient = soft(3)
    halves = [soft(3, STUDENT[part], TEACHER[part]) for part in (slice(4), slice(4, 8))]
    assert whole == pytest.approx(np.mean([value for value, _ in halves]))
    np.testing.assert_allclose(gradient, np.concatenate([half for _, half in halves]) / 2)


def test_extreme_logits_give_a_finite_loss():
    logits = np.float32([[1e4, -1e4, 0]])
    value, gradient = soft(0.05, -logits, logits)
    assert value == pytest.approx(0.05 * 2e4)
    np.testing.assert_allclose(gradient, [[-0.05, 0.05, 0]], atol=1e-6)


def test_kl_covers_every_row_and_cross_entropy_only_the_labelled_ones():
    labels = [4, 1]
    value, gradient = kd(labels, temperature=3, alpha=0.7)

    hard = -log_softmax(STUDENT[-2:], axis=1)[[0, 1], labels].mean()
    assert value == pytest.approx(0.7 * 9 * kl(STUDENT, TEACHER, 3) + 0.3 * hard)
    expected = 0.7 * soft(3)[1]
    expected[-2:] += 0.3 * (softmax(STUDENT[-2:], axis=1) - np.eye(5)[labels]) / 2
    np.testing.assert_allclose(gradient, expected, atol=1e-12)


def test_without_labels_alpha_is_one_and_t_squared_stays(tmp_path):
    value, _ = kd(None, temperature=3, alpha=0.5)
    assert value == pytest.approx(9 * kl(STUDENT, TEACHER, 3))
    report = models.distill(tmp_path, method={"temperature": 3, "alpha": 0.5}).report
    assert report.settings["method"] == {"name": "kd", "temperature": 3, "alpha": 1}


def test_a_few_labels_among_many_rows_count_in_every_step(tmp_path, monkeypatch):
    data, labels = models.rows(1000), np.full(1000, -1)
    labels[:6] = 1
    counts, loss = [], Kd.loss

    def counting(self, outputs, batch):
        if outputs.requires_grad:
            counts.append(0 if batch.labels is None else len(batch.labels))
        return loss(self, outputs, batch)

    monkeypatch.setattr(Kd, "loss", counting)
    report = models.distill(
        tmp_path,
        data={"x": data, "y": labels},
        transfer_set={"label": "y"},
        training={"epochs": 1, "batch_size": 32, "synthetic_rows": 1000},
    ).report
    assert 0 < report.rows.labelled <= 6
    assert counts == [report.rows.labelled] * report.training.steps


@pytest.mark.parametrize(("alpha", "follows"), [(0, "labels"), (1, "teacher")])
def test_alpha_decides_between_labels_and_a_teacher_that_disagree(tmp_path, alpha, follows):
    data = models.rows(400)
    answers = {"teacher": models.outputs(models.mlp(), data).argmax(axis=1)}
    answers["labels"] = (answers["teacher"] + 1) % models.CLASSES
    done = models.distill(
        tmp_path,
        data={"x": data, "y": answers["labels"]},
        transfer_set={"label": "y"},
        method={"alpha": alpha},
        training={"epochs": 50, "synthetic_rows": 0},
    )
    assert np.mean(done.student.predict(data).argmax(axis=1) == answers[follows]) > 0.85


def test_labels_are_used_only_when_named(tmp_path):
    labelled = models.distill(tmp_path, data={"x": models.rows(), "y": np.zeros(200, int)})
    assert labelled.report.rows.labelled == 0
    assert labelled.onnx == models.distill(tmp_path).onnx


@pytest.mark.parametrize("method", [{"alpha": 1}, {"name": "logits"}])
def test_a_method_that_needs_no_labels_only_reports_on_them(tmp_path, method):
    data = {"x": models.rows(), "y": np.zeros(200, int)}
    done = models.distill(tmp_path, data=data, transfer_set={"label": "y"}, method=method)
    assert done.report.rows.labelled == 0
    assert done.report.student.accuracy is not None
    assert done.onnx == models.distill(tmp_path, method=method).onnx


def test_labels_alone_need_some_labels(tmp_path):
    data = {"x": models.rows(), "y": np.full(200, -1)}
    error = models.refusal(tmp_path, None, data, transfer_set={"label": "y"}, method={"alpha": 0})
    assert (error.code, error.param) == ("no_labels", "method.alpha")


@pytest.mark.parametrize("method", [{"name": "logits"}, {"name": "kd", "temperature": 3}])
def test_the_reported_loss_is_the_formula_on_the_validation_rows(tmp_path, method):
    done, data = models.distill(tmp_path, method=method), models.rows()
    validation = data[done.soft_labels("part") == "validation"]
    student, teacher = done.student.predict(validation), models.outputs(models.mlp(), validation)
    centred = student - teacher - (student - teacher).mean(axis=1, keepdims=True)
    expected = {"logits": (centred**2).sum(axis=1).mean() / 2, "kd": 9 * kl(student, teacher, 3)}
    reported = done.host.curve("validation_loss")[done.report.training.best_step]
    assert reported == pytest.approx(expected[method["name"]], rel=1e-3)
