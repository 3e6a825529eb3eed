"""Real workers, stopped and killed, and the servers under them."""

import signal
import subprocess
import time

import pytest

from potstill_engine.checkpoints import LEAST_SECONDS_APART
from potstill_models.tables import JobRow
from tests.support.samples import ENDLESS
from tests.support.service import Service, all_gone, refusal
from tests.support.system import program, unavailable, wait_until

A_FEW_SECONDS = {"epochs": 80, "batch_size": 8, "synthetic_rows": 0}


def test_a_job_outlives_its_workers(stack, samples):
    """One story, since each worker takes seconds to start."""
    backend = stack.backend()
    first = stack.start("worker", "--device", "cpu")
    api = stack.start("api", "--port", 0)
    project = stack.enter_context(Service(stack, backend, api.url).new_project(samples))

    def failures(job_id):
        with backend.database.read() as session:
            return session.get(JobRow, job_id).failures

    # A runner that stands still until a checkpoint is due saves one, however fast the machine.
    job_id = project.submit(training=A_FEW_SECONDS)
    wait_until(lambda: next(project.client.metrics(job_id), None))
    (runner,) = first.runners()
    runner.suspend()
    due = time.monotonic() + LEAST_SECONDS_APART
    second = stack.start("worker", "--device", "cpu")
    uninterrupted = project.finish(training=A_FEW_SECONDS)
    wait_until(lambda: time.monotonic() > due)
    runner.resume()
    wait_until(lambda: any(key.endswith("checkpoint") for key in project.objects()))
    runner.suspend()

    family = first.family()
    assert first.stop(signal.SIGTERM) == 0
    assert all_gone(family)
    assert "Traceback" not in first.log
    resumed = project.client.result(job_id)
    assert (resumed.attempt, failures(job_id)) == (2, 0)
    assert 0 < resumed.report.training.resumed_from_step < resumed.report.training.steps
    students = {
        project.checksums(job.id)["student.safetensors"] for job in (resumed, uninterrupted)
    }
    assert len(students) == 1
    steps = [point.step for point in project.client.metrics(job_id) if point.name == "train_loss"]
    assert steps == sorted(set(steps))
    wait_until(lambda: not any(key.endswith("checkpoint") for key in project.objects()))

    job_id = project.until_training(project.submit(training=ENDLESS))
    family = second.family()
    second.stop(signal.SIGKILL)
    wait_until(lambda: all_gone(family))
    wait_until(lambda: project.client.job(job_id).waiting_reason)
    assert failures(job_id) == 1


@pytest.mark.parametrize("stack_name", ["production"])
class TestOutages:
    def not_ready(self, service):
        response = service.http.get("/readyz")
        assert refusal(response) == (503, "not_ready")
        assert service.http.get("/healthz").status_code == 200
        return response.json()["detail"]

    def test_a_running_job_outlasts_the_database(self, service, servers):
        job_id = service.until_training(service.submit(training=ENDLESS))
        (runner,) = service.host.worker.runners()
        with servers.postgres.down():
            assert self.not_ready(service) == "Not answering: database."
            response = service.http.get(f"/v1/jobs/{job_id}")
            assert refusal(response) == (503, "database_unavailable")
            assert "Retry-After" in response.headers
            service.host.worker.says(f"Could not renew the lease on {job_id}")
            assert not all_gone([runner])
        service.client.cancel(job_id)
        assert service.finish().attempt == 1
        assert not any("Traceback" in process.log for process in service.host.stack.processes)

    def test_a_job_is_accepted_without_the_broker_and_runs_after_a_wipe(self, service, servers):
        with servers.redis.down():
            assert self.not_ready(service) == "Not answering: broker."
            job_id = service.submit()
        assert service.client.result(job_id).attempt == 1

    def test_the_api_names_the_store(self, service, servers):
        job_id, doomed = service.finish().id, service.finish().id
        download = f"/v1/jobs/{job_id}/artifacts/student.zip"
        with servers.s3.down():
            assert self.not_ready(service) == "Not answering: storage."
            upload = service.http.post("/v1/files?filename=a", content=b"rows")
            assert refusal(upload) == (503, "storage_unavailable")
            assert refusal(service.http.get(download)) == (503, "storage_unavailable")
            assert service.http.delete(f"/v1/jobs/{doomed}").status_code == 204
        wait_until(lambda: service.http.post("/v1/files?filename=a", content=b"rows").is_success)
        assert service.http.get(download).status_code == 200


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_full_disk_is_named_and_damages_nothing(stack, samples):
    # The data folder is a small disk that only the service's own processes can see.
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"]).returncode:
        unavailable("this system does not let a user make a mount namespace")
    (stack.folder / "data").mkdir()
    mounted = [*private, "sh", "-c", 'mount -t tmpfs -o size=24m tmpfs data && exec "$@"', "-"]
    server = stack.start("serve", "--port", 0, "--device", "cpu", under=mounted).ready()
    with Service(stack, None, server.url).operator(samples) as project:
        before = project.finish()

        def upload(mebibytes):
            return project.http.post("/v1/files?filename=a", content=bytes(mebibytes << 20))

        assert refusal(upload(30)) == (507, "disk_full")
        fits_once = wait_until(lambda: upload(14).json().get("id"))
        job = project.client.wait(project.submit(transfer_set={"file": fits_once}))
        assert (job.attempt, job.error.code) == (1, "disk_full")

        project.client.delete_file(fits_once)
        assert project.client.download_all(before.id, stack.folder / "student")
        assert project.finish().report.soft_labels.cached
