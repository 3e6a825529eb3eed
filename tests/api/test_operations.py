import json
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from potstill_models import keys
from potstill_models.errors import Invalid
from tests.support.service import OPERATOR_KEY, refusal
from tests.support.system import wait_until


def scrape(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    found = (each for family in families for each in family.samples if each.name == name)
    return sum(each.value for each in found if labels.items() <= each.labels.items())


def test_every_api_process_shows_the_counts_of_all(stack, samples):
    first, second = stack.serve_here(), stack.serve_here()
    with first.operator(samples) as project, second.http() as other:
        gone, _ = project.submit(), project.submit(device="gpu")
        project.client.cancel(gone)
        project.client.delete_job(gone)
        for http in (project.http, other, other):
            http.get("/v1/jobs/job_none")
        labels = {"method": "GET", "route": "/v1/jobs/{job_id}"}
        for http in (project.http, other):
            wait_until(
                lambda http=http: (
                    scrape(http, "potstill_requests_total", status="404", **labels) == 3
                )
            )
            assert scrape(http, "potstill_request_seconds_bucket", le="+Inf", **labels) == 3
            assert scrape(http, "potstill_jobs_ended_total", outcome="cancelled") == 1
            assert scrape(http, "potstill_queue_depth", device="gpu") == 1


def test_stage_times_are_counted(service):
    with service.host.http() as http:
        before = scrape(http, "potstill_stage_seconds_sum", stage="train")
        seconds = service.finish().report.seconds["train"]
        assert scrape(http, "potstill_stage_seconds_sum", stage="train") == pytest.approx(
            before + seconds
        )


@pytest.mark.parametrize("stack_name", ["production"])
def test_log_lines_are_json_with_request_and_job_ids(service):
    answer = service.http.post("/v1/jobs", json=service.spec(), headers={"X-Request-ID": "build-7"})
    job_id = service.client.result(answer.json()["id"]).id
    made_up = service.http.get("/healthz", headers={"X-Request-ID": '"}'}).headers["X-Request-ID"]
    assert (answer.headers["X-Request-ID"], made_up.isalnum()) == ("build-7", True)
    api, worker = (
        [line for line in map(json.loads, process.log.splitlines()) if line.get("job_id") == job_id]
        for process in service.host.stack.processes
    )
    assert {"request_id": "build-7", "status": 202, "method": "POST"}.items() <= api[0].items()
    assert worker[0]["attempt"] == 1


def test_a_read_only_key_changes_nothing(stack, samples):
    host = stack.serve_here()
    key = keys.create(host.backend.database, keys.BOOTSTRAP_PROJECT, read_only=True)
    with host.operator(samples) as project, host.http(key) as http:
        path = f"/v1/jobs/{project.submit()}"
        assert http.get(path).is_success
        for method, url in [
            ("POST", "/v1/jobs"),
            ("POST", "/v1/files"),
            ("POST", f"{path}/cancel"),
            ("DELETE", path),
            ("GET", "/v1/webhook-secret"),
        ]:
            assert refusal(http.request(method, url)) == (403, "read_only_key")


def test_a_rotated_key_works_for_its_grace_and_passes_on_its_rights(stack):
    host = stack.serve_here()
    database, hour = host.backend.database, timedelta(hours=1)

    def works(key):
        with host.http(key) as http:
            return http.get("/v1/jobs").is_success

    first = keys.create(database, "search", read_only=True)
    second = keys.rotate(database, first, hour)
    assert keys.callers(database, [first])[first] == keys.callers(database, [second])[second]
    third = keys.rotate(database, second, timedelta())
    assert [works(key) for key in (first, second, third)] == [True, False, True]
    keys.revoke(database, first)
    assert not works(first)
    for key in (first, OPERATOR_KEY):
        with pytest.raises(Invalid):
            keys.rotate(database, key, hour)


def test_priority_orders_a_projects_jobs(desk):
    low, usual, high, later = (desk.submit(priority=priority) for priority in (-1, None, 5, 5))
    assert [desk.claim().job_id for _ in range(4)] == [high, later, usual, low]
