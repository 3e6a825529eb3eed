import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import refusal


@pytest.fixture
def limited(stack, samples):
    return lambda **limits: stack.enter_context(stack.serve_here(**limits).new_project(samples))


def uploads_of(project, size):
    """With its length declared, without, and as a form."""
    post = project.http.post
    yield post("/v1/files?filename=a", content=bytes(size))
    yield post("/v1/files?filename=a", content=iter([bytes(size)]))
    yield post("/v1/files", files={"file": ("a", bytes(size))})


def test_upload_size(limited):
    project = limited(max_upload_bytes=1000)
    for response in uploads_of(project, 1001):
        assert refusal(response) == (413, "too_large")
        assert "POTSTILL_MAX_UPLOAD_BYTES" in response.text
    assert project.objects() == set()
    assert next(uploads_of(project, 1000)).status_code == 201


def test_project_storage(limited):
    project = limited(max_project_bytes=1000)
    with ThreadPoolExecutor(4) as pool:
        racers = list(pool.map(lambda _: next(uploads_of(project, 600)), range(4)))
    assert sorted(response.status_code for response in racers) == [201, 413, 413, 413]
    for response in uploads_of(project, 401):
        assert refusal(response) == (413, "project_full")
        assert "POTSTILL_MAX_PROJECT_BYTES" in response.text
    assert len(project.objects()) == 1
    with project.host.new_project(project.samples) as other:
        assert next(uploads_of(other, 1000)).status_code == 201
    project.client.delete_file(next(project.client.files()).id)
    assert next(uploads_of(project, 1000)).status_code == 201


def test_queued_jobs(limited):
    project = limited(max_queued_jobs=2)
    first = project.client.submit(project.spec(), idempotency_key="first")
    project.submit()
    response = project.http.post("/v1/jobs", json=project.spec())
    assert refusal(response) == (429, "queue_full")
    assert "POTSTILL_MAX_QUEUED_JOBS" in response.text
    assert project.client.submit(project.spec(), idempotency_key="first").id == first.id
    project.client.cancel(first.id)
    assert "No worker is running" in project.client.job(project.submit()).waiting_reason


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_json_size_and_depth(service):
    def post(text):
        headers = {"Content-Type": "application/json"}
        return service.http.post("/v1/jobs", content=text, headers=headers)

    deep, large = post("[" * 100_000), post(" " * 2**20 + "{}")
    assert refusal(deep) == (422, "too_deep")
    assert "POTSTILL_MAX_JSON_DEPTH" in deep.text
    assert refusal(large) == (413, "too_large")
    assert "POTSTILL_MAX_JSON_BYTES" in large.text
    assert refusal(post('"' + '\\"' * 400_000)) == (422, "invalid_json")
    brackets_in_text = service.spec(device="gpu", metadata={"a": '\\"' + "[" * 100})
    assert post(json.dumps(brackets_in_text)).status_code == 202


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_hub_models_are_refused_when_the_hub_is_off(limited):
    project = limited(hub=False)
    named = {"teacher": {"hub": "a/b"}, "student": {"name": "pretrained", "hub": "a/b"}}
    for field, value in named.items():
        response = project.http.post("/v1/jobs", json=project.spec(**{field: value}))
        assert refusal(response) == (422, "hub_disabled")
        assert response.json()["param"] == f"{field}.hub"
