import threading
from io import BytesIO

import httpx2
import pytest

import potstill
from potstill import local
from potstill.client import Client
from potstill.errors import ApiError, InputError, JobFailed, PotstillError, Unreachable
from potstill_api.server import serving
from tests.support.samples import QUICK
from tests.support.service import OPERATOR_KEY
from tests.support.system import free_ports


@pytest.fixture
def stack_name():
    return "embedded"


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("POTSTILL_DATA_DIR", str(tmp_path))
    for name in ("URL", "API_KEY", "BOOTSTRAP_KEY"):
        monkeypatch.delenv(f"POTSTILL_{name}", raising=False)
    return tmp_path


def test_distill_goes_from_files_to_a_folder(service, samples, tmp_path):
    spec = {"training": QUICK, "eval_set": {"label": "y"}}
    job = service.client.distill(
        samples.onnx, samples.rows, eval_data=samples.labelled, spec=spec, output=tmp_path
    )
    assert (job.report.rows.evaluated, job.report.teacher.accuracy) == (100, 1)
    assert {path.name for path in tmp_path.iterdir()} == service.checksums(job.id).keys()


def test_errors_keep_their_code(service, samples):
    client = service.client
    with pytest.raises(InputError, match="did you mean `student`"):
        client.distill(samples.onnx, samples.rows, spec={"studnet": {}})
    assert list(client.files()) == []
    with pytest.raises(JobFailed, match="architecture"):
        client.distill(samples.weights, samples.rows)
    with pytest.raises(ApiError) as refused:
        client.job("job_unknown")
    assert (refused.value.status, refused.value.code) == (404, "not_found")
    with pytest.raises(TimeoutError):
        client.wait(service.submit(device="gpu"), timeout=0.1)


def test_lists_follow_their_pages(service):
    post = service.http.post
    ids = [post("/v1/files?filename=a", content=b"a").json()["id"] for _ in range(101)]
    assert [file.id for file in service.client.files()] == ids[::-1]


def test_a_damaged_download_is_not_kept(service, tmp_path):
    job_id = service.finish().id
    (key,) = (key for key in service.objects() if key.endswith("student.zip"))
    store = service.host.backend.store
    store.put(key, BytesIO(b"".join(store.get(key))[::-1]))
    with pytest.raises(PotstillError, match="damaged"):
        service.client.download(job_id, "student.zip", tmp_path / "student.zip")
    assert list(tmp_path.iterdir()) == []


def test_a_client_rides_out_a_restart(stack):
    backend, (port,) = stack.serve_here().backend, free_ports(1)
    with Client(f"http://127.0.0.1:{port}", OPERATOR_KEY) as client:
        with pytest.raises(Unreachable):
            list(client.jobs())
        with serving(backend, "127.0.0.1", port):
            list(client.jobs())
        restart = threading.Timer(0.5, stack.enter_context, [serving(backend, "127.0.0.1", port)])
        restart.start()
        assert list(client.jobs()) == []
        restart.join()


def test_the_local_key_goes_only_to_the_running_local_service(data_dir):
    (data_dir / local.KEY_FILE).write_text("psk_local")
    with local.announce(data_dir, "http://127.0.0.1:1"):
        assert local.key_for("http://localhost:1") == "psk_local"
        with pytest.raises(PotstillError, match="POTSTILL_API_KEY"):
            Client("http://127.0.0.1:2")
    (data_dir / "addresses" / "1").write_text("http://127.0.0.1:1")  # As a killed service leaves.
    assert local.key_for("http://127.0.0.1:1") is None
    with pytest.raises(Unreachable, match="potstill serve"):
        Client()


def test_a_file_that_the_project_has_is_not_sent_again(service, tmp_path):
    def upload(name, content, **options):
        (tmp_path / name).write_text(content)
        return service.client.upload(tmp_path / name, **options).id

    first = upload("a.txt", "one")
    assert upload("a.txt", "one") == first
    others = upload("a.txt", "two"), upload("a.csv", "one"), upload("a.txt", "one", reuse=False)
    assert len({first, *others}) == 4


def test_a_download_carries_on_where_it_was_cut_off(service, tmp_path, monkeypatch):
    job_id, target = service.finish().id, tmp_path / "student.zip"
    whole = service.client.download(job_id, "student.zip", tmp_path / "whole").read_bytes()
    ranges, iter_bytes = [], httpx2.Response.iter_bytes

    def cut_off(response, *_):
        ranges.append(response.request.headers.get("Range"))
        content = b"".join(iter_bytes(response))
        yield content if len(ranges) == 3 else content[:100]
        if len(ranges) < 3:
            raise (httpx2.ReadError("cut") if len(ranges) == 1 else KeyboardInterrupt)

    monkeypatch.setattr(httpx2.Response, "iter_bytes", cut_off)
    with pytest.raises(KeyboardInterrupt):
        service.client.download(job_id, "student.zip", target)
    assert not target.exists()
    assert service.client.download(job_id, "student.zip", target).read_bytes() == whole
    assert ranges == [None, "bytes=99-", "bytes=198-"]


def test_errors_have_types_and_a_key_makes_a_repeat_safe(service, samples):
    client, given = service.client, {"spec": {"device": "gpu"}, "idempotency_key": "nightly"}
    first, second = (client.start(samples.onnx, samples.rows, **given) for _ in range(2))
    assert first.id == second.id
    for kind, act in [
        (
            potstill.InvalidRequest,
            lambda: client.start(samples.onnx, samples.rows, idempotency_key="nightly"),
        ),
        (potstill.Conflict, lambda: client.delete_file(first.spec["teacher"]["file"])),
        (potstill.NotFound, lambda: client.download("job_none", "a", samples.rows.with_name("a"))),
        (potstill.AccessDenied, lambda: list(client.workers())),
        (potstill.JobCancelled, lambda: client.result(client.cancel(first.id).id)),
    ]:
        with pytest.raises(kind):
            act()
