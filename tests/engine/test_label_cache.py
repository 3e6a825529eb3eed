import shutil

import numpy as np
import pytest

from potstill import protocol
from tests.support import models

TRAINING = {"epochs": 3, "synthetic_rows": 300}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return models.distill(tmp_path_factory.mktemp("first"), training=TRAINING)


@pytest.fixture
def job(tmp_path, first):
    """A job's folder that already holds the first job's soft labels."""
    shutil.copytree(first.folder / protocol.SHARDS, tmp_path / "job" / protocol.SHARDS)
    return tmp_path / "job"


def test_a_cache_hit_changes_nothing(tmp_path, job, first):
    second = models.distill(tmp_path, job=job, training=TRAINING)
    assert (first.report.soft_labels.cached, first.report.soft_labels.cached_rows) == (False, 0)
    assert second.report.soft_labels.cached
    assert not second.host.told(protocol.WroteShard)
    assert second.onnx == first.onnx
    assert second.report.fidelity == first.report.fidelity


def test_shards_that_only_the_host_has_are_asked_for(tmp_path, first):
    class Keeper(models.RecordingHost):
        def ask(self, message):
            kept = first.folder / protocol.SHARDS / message.digest
            shutil.copy(kept, tmp_path / "job" / protocol.SHARDS)

    second = models.distill(tmp_path, job=tmp_path / "job", host=Keeper(), training=TRAINING)
    assert second.report.soft_labels.cached
    announced = {shard.digest for shard in first.host.told(protocol.WroteShard)}
    assert announced == {path.name for path in (second.folder / protocol.SHARDS).iterdir()}


def test_another_seed_student_and_method_reuse_the_labels(tmp_path, job):
    spec = {"student": {"hidden": [5]}, "method": {"temperature": 7}}
    second = models.distill(tmp_path, job=job, training=TRAINING | {"seed": 3}, **spec)
    assert second.report.soft_labels.cached


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-5], lambda data: bytes(len(data))],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_damaged_shard_is_labelled_again(tmp_path, job, first, damage):
    shard = job / protocol.SHARDS / first.host.told(protocol.WroteShard)[0].digest
    shard.write_bytes(damage(shard.read_bytes()))
    second = models.distill(tmp_path, job=job, training=TRAINING)
    assert not second.report.soft_labels.cached
    assert [wrote.digest for wrote in second.host.told(protocol.WroteShard)] == [shard.name]
    assert second.onnx == first.onnx


def test_cached_labels_are_never_paired_with_other_rows(tmp_path, job):
    data = models.rows()[::-1].copy()
    data[17] += 1
    second = models.distill(tmp_path, data=data, job=job, training=TRAINING)
    np.testing.assert_allclose(second.soft_labels(), models.outputs(models.mlp(), data), atol=1e-4)


def test_the_same_weights_with_another_activation_share_no_labels(tmp_path):
    for activation in ("relu", "tanh"):
        teacher = {"architecture": {"name": "mlp", "activation": activation}}
        done = models.distill(
            tmp_path, models.mlp().state_dict(), job=tmp_path / "job", teacher=teacher
        )
        assert done.report.soft_labels.cached_rows == 0


def test_rows_of_several_shards_keep_their_order(tmp_path):
    data = models.rows(9000)
    done = models.distill(tmp_path, data=data, training={"epochs": 1, "synthetic_rows": 0})
    assert len(done.host.told(protocol.WroteShard)) > 2
    np.testing.assert_allclose(done.soft_labels(), models.outputs(models.mlp(), data), atol=1e-4)
