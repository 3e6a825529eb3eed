import threading

import pytest
from pydantic import SecretStr

from potstill import hub as catalogue
from potstill_models import jobs
from potstill_worker.attempt import Attempt
from tests.support import hub
from tests.support.system import free_ports, wait_until

FILES = {"config.json": b"{}", "model.safetensors": b"weights", "1_Pooling/config.json": b"[]"}
TEACHER = {"hub": hub.MODEL}
ASK = """
host.ask(protocol.WantModel(hub=order.spec.teacher.hub))
folder = Path(protocol.MODELS, hub.folder_name(order.spec.teacher.hub, None))
"""
READ_THEN_SPOIL = f"""{ASK}
paths = sorted(filter(Path.is_file, folder.rglob('*')))
seen = [(str(path.relative_to(folder)), path.read_bytes()) for path in paths]
for path in paths: path.write_text('spoilt')
answer(seen)
"""


@pytest.fixture
def stack_name():
    return "embedded"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with hub.serving(FILES) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_of_whoever_started_the_worker")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server


def test_a_model_is_downloaded_once_and_each_job_gets_a_copy(desk, bench, server):
    expected = sorted((FILES | {catalogue.COMMIT_FILE: hub.COMMIT.encode()}).items())
    for _ in range(2):
        assert desk.run(bench, READ_THEN_SPOIL, teacher=TEACHER).error.message == str(expected)
    assert sorted(server.downloads) == sorted(FILES)
    assert server.tokens == {None}


def test_an_unknown_model_fails_the_job_at_once(desk, bench, server):
    desk.configure(hub_token=SecretStr("hf_operator"))
    job = desk.run(bench, ASK, teacher={"hub": "example/missing"})
    assert (job.attempt, job.error.code) == (1, "unknown_hub_model")
    assert "Bearer hf_operator" in server.tokens


def test_an_unreachable_hub_is_tried_again_later(desk, bench, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_ports(1)[0]}")
    desk.configure(lease_seconds=1000)
    job_id = desk.submit(ASK, teacher=TEACHER)
    assert desk.attempt(bench).status == "queued"
    assert "The hub did not send" in desk.events(job_id)[-1].message
    assert desk.claim() is None


def test_cancel_ends_a_download_within_two_seconds(desk, bench, server):
    server.flowing.clear()
    job_id = desk.submit(ASK, teacher=TEACHER)
    attempt = threading.Thread(target=Attempt(desk.claim(), bench).run)
    attempt.start()
    wait_until(lambda: server.downloads)
    jobs.cancel(desk.backend, desk.project_id, job_id)
    attempt.join(2)
    assert not attempt.is_alive()


def test_with_the_hub_off_nothing_is_asked_of_it(desk, bench, server):
    desk.configure(hub=False)
    assert desk.run(bench, "answer(order.hub)").error.message == "False"
    job = desk.run(bench, "host.ask(protocol.WantModel(hub=hub.SMALL_TEXT_MODEL))")
    assert (job.attempt, job.error.code, server.tokens) == (1, "hub_disabled", set())


def test_soft_labels_of_a_hub_teacher_are_cached_by_its_name(desk, bench):
    script = """
shard = {'role': 'transfer_set', 'digest': '0' * 64}
path = Path(protocol.SHARDS, shard['digest'])
host.ask(protocol.WantShard(**shard))
found = path.exists()
path.write_text('labels')
host.tell(protocol.WroteShard(**shard))
answer(found)
"""
    names = ("example/one", "example/one", "example/two")
    found = [desk.run(bench, script, teacher={"hub": name}).error.message for name in names]
    assert found == ["False", "True", "False"]


def test_a_students_file_is_an_input_but_no_data_set(desk):
    desk.submit(student={"name": "pretrained", "file": desk.upload(b"student")})
    lease = desk.claim()
    assert {row.role for row in lease.inputs} == {"teacher", "transfer_set", "student"}
    assert lease.label_prefixes.keys() == {"transfer_set"}
