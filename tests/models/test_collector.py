from io import BytesIO

import pytest

from potstill_models import collector, upkeep
from potstill_models.store import attempt_prefix, checkpoint_key, file_key
from tests.support.system import wait_until

# Negative, because S3 rounds the time of a write.
AT_ONCE = -5


def collect(desk, **settings):
    desk.configure(**settings)
    list(collector.collect(desk.backend))


def put(desk, *keys):
    for key in keys:
        desk.backend.store.put(key, BytesIO(b"content"))


def test_only_old_objects_without_a_row_are_collected(desk, bench):
    done, waiting, project = desk.run(bench).id, desk.submit(), desk.project_id
    put(desk, checkpoint_key(project, waiting), "proj_of_another_service/files/file_1")
    kept = desk.objects()
    garbage = {
        file_key(project, "file_abandoned"),
        f"{attempt_prefix(project, done, 7)}/student.zip",
        checkpoint_key(project, done),
        checkpoint_key(project, "job_deleted"),
        f"{project}/labels/forgotten/shard",
    }
    put(desk, *garbage)

    collect(desk)
    assert desk.objects() == kept | garbage
    collect(desk, garbage_seconds=AT_ONCE)
    assert desk.objects() == kept
    assert list(desk.backend.store.written("proj_of_another_service"))


def test_unused_soft_labels_expire(desk, bench):
    desk.run(bench)
    everything, labels = desk.objects(), desk.objects("labels")
    assert labels
    collect(desk, garbage_seconds=AT_ONCE, label_cache_seconds=0)
    assert desk.objects() == everything - labels
    assert not desk.run(bench).report.soft_labels.cached


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_upkeep_collects_what_a_killed_upload_left(desk):
    half = desk.backend.settings.folder("objects") / f"{file_key(desk.project_id, 'file_1')}#1"
    half.write_bytes(b"half")
    collect(desk)
    assert half.exists()
    desk.configure(garbage_seconds=AT_ONCE, lease_seconds=0.1)
    with upkeep.running(desk.backend):
        wait_until(lambda: not half.exists())
    assert len(desk.objects()) == 2
