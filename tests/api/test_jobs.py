import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.samples import ENDLESS, QUICK
from tests.support.service import all_gone, refusal
from tests.support.system import wait_until


def streamed(service, job_id, **headers):
    headers["Accept"] = "text/event-stream"
    with service.http.stream("GET", f"/v1/jobs/{job_id}/events", headers=headers) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        for line in response.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))


def test_a_job_runs_to_a_student(service):
    accepted = service.http.post("/v1/jobs", json=service.spec())
    assert (accepted.status_code, accepted.json()["status"]) == (202, "queued")
    path = accepted.headers["Location"]

    job = service.http.get(path, params={"wait": 100}).json()
    assert (job["status"], job["progress"], job["attempt"]) == ("succeeded", 1, 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["report"]["rows"]["transfer"] == 300
    assert service.http.get(f"{path}/artifacts/report.json").json() == job["report"]
    checksums = service.checksums(job["id"])
    assert {"student.onnx", "student.zip", "soft_labels.parquet"} <= checksums.keys()
    for name, checksum in checksums.items():
        content = service.http.get(f"{path}/artifacts/{name}").content
        assert hashlib.sha256(content).hexdigest() == checksum
    curve = [point for point in service.client.metrics(job["id"]) if point.name == "train_loss"]
    assert curve[-1].step == job["report"]["training"]["steps"]
    assert refusal(service.http.post(f"{path}/cancel")) == (409, "job_ended")


def test_downloads_honour_ranges_and_etags(service):
    folder = f"/v1/jobs/{service.finish().id}/artifacts"
    whole = service.http.get(f"{folder}/student.onnx")
    size, etag = len(whole.content), whole.headers["ETag"]
    assert whole.headers["Content-Disposition"] == 'attachment; filename="student.onnx"'
    assert whole.headers["Content-Security-Policy"] == "sandbox"

    def get(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return service.http.get(f"{folder}/student.onnx", headers=named)

    ranges = {"5-9": (5, 10), "10-": (10, size), "-7": (size - 7, size), "0-99999999": (0, size)}
    for asked, (start, end) in ranges.items():
        part = get(range=f"bytes={asked}")
        assert (part.status_code, part.content) == (206, whole.content[start:end])
        assert part.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    assert refusal(get(range=f"bytes={size}-"))[0] == 416
    assert get(range="bytes=5-9", if_range='"other"').content == whole.content
    assert get(if_none_match=etag).status_code == 304
    assert refusal(service.http.get(f"{folder}/nothing")) == (404, "not_found")


def test_twin_submissions_make_one_job(service):
    spec, headers = service.spec(device="gpu"), {"Idempotency-Key": "once"}

    def submit(project, body):
        return project.http.post("/v1/jobs", json=body, headers=headers)

    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: submit(service, spec).json()["id"], range(8)))
    assert [job.id for job in service.client.jobs()] == list(ids)
    assert refusal(submit(service, spec | {"device": "cpu"})) == (422, "idempotency_key_reused")
    with service.host.new_project(service.samples) as other:
        assert submit(other, other.spec(device="gpu")).json()["id"] not in ids


def test_jobs_are_filtered_and_metadata_stays_text(service):
    odd = {"team": "<b>'\"; --\n%", "a.b": "é"}
    first = service.submit(device="gpu", metadata=odd)
    second = service.submit(device="gpu", metadata={"team": "search"})
    service.client.cancel(first)

    def found(**filters):
        return [job.id for job in service.client.jobs(**filters)]

    assert found() == [second, first]
    assert found(status="queued") == [second]
    assert found(metadata=odd) == [first]
    assert found(metadata={"team": "%"}) == found(status="queued", metadata=odd) == []
    assert service.client.job(first).spec["metadata"] == odd


def test_a_job_that_no_worker_can_take_says_so(service):
    stuck = service.submit(device="gpu")
    assert service.finish(device="cpu").waiting_reason is None
    started = time.monotonic()
    job = service.client.job(stuck, wait=0.3)
    assert time.monotonic() - started >= 0.3
    assert (job.status, job.attempt) == ("queued", 0)
    assert "No gpu worker" in job.waiting_reason
    download = service.http.get(f"/v1/jobs/{stuck}/artifacts/student.zip")
    assert refusal(download) == (409, "no_artifacts")


def test_events_stream_live_and_resume(service):
    job_id, live = service.submit(training=ENDLESS), []
    for event in streamed(service, job_id):
        live.append(event)
        if event["stage"] == "train":
            service.client.cancel(job_id)
    statuses = [event["status"] for event in live if event["type"] == "status"]
    assert statuses == ["queued", "running", "cancelled"]
    assert [event["id"] for event in live] == list(range(1, len(live) + 1))
    assert service.http.get(f"/v1/jobs/{job_id}/events").json()["data"] == live
    assert list(streamed(service, job_id, **{"Last-Event-ID": "2"})) == live[2:]


def test_cancel_stops_the_runner_within_two_seconds(service):
    job_id = service.until_training(service.submit(training=ENDLESS))
    (runner,) = service.host.worker.runners()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.client.job, job_id, wait=100)
        assert service.client.cancel(job_id).status == "cancelled"
        wait_until(lambda: all_gone([runner]), seconds=2)
        assert waiting.result(timeout=30).status == "cancelled"
    assert service.finish().attempt == 1


def test_deleting_a_running_job_stops_it(service):
    job_id = service.until_training(service.submit(training=ENDLESS))
    runners = service.host.worker.runners()
    service.client.delete_job(job_id)
    wait_until(lambda: all_gone(runners))
    assert refusal(service.http.get(f"/v1/jobs/{job_id}")) == (404, "not_found")
    assert not any(job_id in key for key in service.objects())


def test_soft_labels_are_reused_within_a_project_only(service):
    first = service.finish()
    del service.files  # The same content, uploaded again.
    second = service.finish()
    with service.host.new_project(service.samples) as other:
        elsewhere = other.finish()
    cached = [job.report.soft_labels.cached for job in (first, second, elsewhere)]
    assert cached == [False, True, False]
    students = {service.checksums(job.id)["student.safetensors"] for job in (first, second)}
    assert len(students) == 1


def test_a_student_can_teach(service):
    first = service.finish()
    waiting = service.submit(teacher={"job": first.id}, device="gpu")
    assert refusal(service.http.delete(f"/v1/jobs/{first.id}")) == (409, "job_in_use")
    too_early = service.http.post("/v1/jobs", json=service.spec(teacher={"job": waiting}))
    assert refusal(too_early) == (422, "no_student")
    second = service.finish(teacher={"job": first.id}, training=QUICK | {"seed": 1})
    assert second.report.teacher.bytes == first.report.student.bytes
