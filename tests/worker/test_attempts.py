"""What one attempt does when its runner, its files or its store let it down."""

import threading
from io import BytesIO

import pytest

from potstill_models.store import file_key
from potstill_worker.attempt import Attempt
from tests.support.backend import RUNNER_BYTES
from tests.support.system import wait_until


def test_a_runner_that_keeps_crashing_fails_the_job(desk, bench):
    job = desk.run(bench, "os.abort()")
    assert (job.status, job.attempt, job.error.code) == ("failed", 3, "runner_died")
    assert desk.objects("jobs") == set()
    assert list(bench.scratch.iterdir()) == []


def test_a_job_that_runs_out_of_memory_is_retried_in_smaller_pieces(desk, bench):
    script = f"""
if order.memory_level == 0: bytearray({RUNNER_BYTES + 2**28})
if order.memory_level == 1: signal.raise_signal(signal.SIGKILL)
"""
    job = desk.run(bench, script)
    assert (job.status, job.attempt, desk.row(job.id).memory_level) == ("succeeded", 3, 2)
    assert any("POTSTILL_MAX_RUNNER_BYTES" in str(event.message) for event in desk.events(job.id))


def test_a_hung_runner_is_ended_and_the_job_tried_again(desk, bench):
    desk.run(bench)  # The template has loaded by now.
    desk.configure(max_silence_seconds=0.3)
    job_id = desk.submit("time.sleep(1000)")
    assert desk.attempt(bench).status == "queued"
    assert "POTSTILL_MAX_SILENCE_SECONDS" in desk.events(job_id)[-1].message
    assert desk.row(job_id).failures == 1


def test_a_job_is_ended_at_the_time_limit(desk, bench):
    desk.configure(max_runner_seconds=0.5)
    job = desk.run(bench, "time.sleep(1000)")
    assert (job.status, job.attempt, job.error.code) == ("failed", 1, "over_limit")
    assert "POTSTILL_MAX_RUNNER_SECONDS" in job.error.message


def test_a_damaged_input_is_never_read(desk, bench, samples):
    damaged = samples.rows.read_bytes()[:-1] + b"\0"
    desk.backend.store.put(file_key(desk.project_id, desk.rows), BytesIO(damaged))
    job = desk.run(bench)
    assert (job.attempt, job.error.code, job.error.param) == (1, "damaged_file", "transfer_set")


def test_a_runners_text_cannot_upset_the_database(desk, bench):
    job = desk.run(bench, "host.ask(protocol.Failed(code='odd', message='a' + chr(0) + 'b'))")
    assert (job.error.code, job.error.message) == ("odd", "a b")


@pytest.mark.parametrize("stack_name", ["embedded"])
@pytest.mark.parametrize(
    "script",
    [
        "host.tell(protocol.Message())",
        "host.ask(protocol.WantShard(role='other', digest='0' * 64))",
        "host.ask(protocol.WantModel(hub='not/named'))",
        "os.symlink({secret!r}, protocol.CHECKPOINT); host.ask(protocol.WroteCheckpoint())",
        "os.mkfifo(protocol.CHECKPOINT); host.ask(protocol.WroteCheckpoint())",
        "done = distill(order, host); os.remove('outputs/student.zip');"
        "os.symlink({secret!r}, 'outputs/student.zip'); host.ask(done)",
    ],
)
def test_a_worker_does_not_obey_a_misbehaving_runner(desk, bench, script, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    secret = tmp_path / "secret"
    secret.write_text("the worker's own")
    job_id = desk.submit(script.format(secret=str(secret)))
    assert desk.attempt(bench).status == "queued"
    assert "hub" not in desk.events(job_id)[-1].message
    assert desk.objects("jobs") == set()


@pytest.mark.parametrize("stack_name", ["production"])
def test_an_attempt_waits_for_the_store(desk, bench, servers, caplog):
    desk.configure(lease_seconds=30)
    job_id = desk.submit()
    attempt = threading.Thread(target=Attempt(desk.claim(), bench).run)
    with servers.s3.down():
        attempt.start()
        wait_until(lambda: "waits for the store" in caplog.text)
    attempt.join()
    assert (desk.job(job_id).status, desk.job(job_id).attempt) == ("succeeded", 1)
