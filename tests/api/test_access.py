import re

from sqlalchemy import select

from potstill_models import keys
from potstill_models.tables import KeyRow
from tests.support.service import OPERATOR_KEY, refusal


def operations(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods]


def test_every_route_but_the_probes_needs_a_key(service):
    with service.host.http(None) as anonymous, service.host.http("psk_wrong") as stranger:
        for method, path in operations(service):
            if path in ("/healthz", "/readyz"):
                assert anonymous.get(path).json() == {"status": "ok"}
            else:
                assert refusal(anonymous.request(method, path)) == (401, "missing_key")
                assert refusal(stranger.request(method, path)) == (401, "invalid_key")
        assert anonymous.get("/docs").status_code == 200


def test_a_revoked_key_stops_working(service):
    database = service.host.backend.database
    key = keys.create(database, "revoked")
    with service.host.http(key) as http:
        assert http.get("/v1/jobs").status_code == 200
        keys.revoke(database, key)
        assert refusal(http.get("/v1/jobs")) == (401, "invalid_key")


def test_another_projects_ids_look_like_unknown_ones(service):
    job_id, file_id = service.finish().id, service.files["teacher"]["file"]
    with service.host.new_project(service.samples) as other, service.host.http() as operator:
        for method, path in operations(service):
            if "{" not in path:
                continue
            theirs = path.format(job_id=job_id, file_id=file_id, name="student.zip")
            for http in (other.http, operator):
                for accept in ("application/json", "text/event-stream"):
                    response = http.request(method, theirs, headers={"Accept": accept})
                    assert refusal(response) == (404, "not_found")
        assert list(other.client.jobs()) == list(other.client.files()) == []
        for source, known in {"file": file_id, "job": job_id}.items():
            answers = {
                other.http.post("/v1/jobs", json=other.spec(teacher={source: name})).text.replace(
                    name, ""
                )
                for name in (known, "nobodys")
            }
            assert len(answers) == 1
    assert service.client.job(job_id).status == "succeeded"


def test_only_an_operator_sees_workers_and_metrics(service):
    for path in ("/v1/workers", "/metrics"):
        assert refusal(service.http.get(path)) == (403, "operator_only")
    service.submit(device="gpu")
    with service.host.http() as operator:
        (worker,) = operator.get("/v1/workers").json()["data"]
        metrics = operator.get("/metrics").text
    assert (worker["device"], worker["queue"], worker["slots"]) == ("cpu", "cpu", 1)
    assert 'potstill_jobs{status="queued"} 1.0' in metrics
    assert 'potstill_workers{queue="cpu"} 1.0' in metrics


def test_keys_are_neither_stored_nor_logged(service):
    service.finish()
    with service.host.http("psk_mistyped") as stranger:
        assert "mistyped" not in stranger.get("/v1/jobs").text
    with service.host.backend.database.read() as session:
        stored = str(session.execute(select(KeyRow.__table__)).all())
    assert re.search("[0-9a-f]{64}", stored)
    for text in (stored, *(process.log for process in service.host.stack.processes)):
        for key in (service.key, OPERATOR_KEY, "psk_mistyped"):
            assert key.removeprefix("psk_") not in text
