import hashlib
import os
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.service import refusal
from tests.support.system import wait_until

MEBIBYTE = 1 << 20


def upload(service, content=b"rows", filename="rows.npy"):
    return service.http.post("/v1/files", params={"filename": filename}, content=content)


def test_a_file_is_uploaded_read_and_deleted(service):
    created = upload(service)
    file = created.json()
    assert created.status_code == 201
    assert (file["filename"], file["bytes"]) == ("rows.npy", 4)
    assert file["sha256"] == hashlib.sha256(b"rows").hexdigest()
    assert service.http.get(created.headers["Location"]).json() == file
    assert len(service.objects()) == 1

    assert service.http.delete(created.headers["Location"]).status_code == 204
    assert refusal(service.http.get(created.headers["Location"])) == (404, "not_found")
    assert service.objects() == set()


def test_a_form_gives_the_same_file_as_a_raw_body(service):
    content = os.urandom(300_000)
    file = service.http.post(
        "/v1/files", data={"a": "b"}, files={"file": ("é.npy", content)}
    ).json()
    assert (file["filename"], file["sha256"]) == ("é.npy", hashlib.sha256(content).hexdigest())


def test_files_are_paged_newest_first(service):
    ids = [upload(service).json()["id"] for _ in range(3)][::-1]
    first = service.http.get("/v1/files?limit=2").json()
    rest = service.http.get("/v1/files", params={"after": ids[1]}).json()
    assert [file["id"] for file in first["data"] + rest["data"]] == ids
    assert (first["has_more"], rest["has_more"]) == (True, False)


def test_an_upload_is_streamed_not_held(service):
    api = psutil.Process(service.host.stack.processes[0].popen.pid)
    block, digest, held = os.urandom(MEBIBYTE), hashlib.sha256(), []

    def body():
        for _ in range(300):
            digest.update(block)
            held.append(api.memory_info().rss)
            yield block

    file = upload(service, body()).json()
    assert (file["bytes"], file["sha256"]) == (300 * MEBIBYTE, digest.hexdigest())
    assert max(held) - held[0] < 150 * MEBIBYTE
    service.client.delete_file(file["id"])


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_broken_upload_leaves_nothing(service):
    address, objects = urlsplit(service.host.url), service.host.stack.folder / "data/objects"
    head = (
        f"POST /v1/files?filename=a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {service.key}\r\n"
        f"Content-Length: {100 * MEBIBYTE}\r\n\r\n"
    )
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(head.encode() + bytes(20 * MEBIBYTE))
        wait_until(lambda: list(objects.rglob("*#*")))
    wait_until(lambda: not list(objects.rglob("*#*")))
    assert (list(service.client.files()), service.objects()) == ([], set())


def test_bad_uploads_are_refused(service):
    post = service.http.post
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    cut_short = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nrows'
    two_files = [("file", ("a", b"1")), ("file", ("b", b"2"))]
    assert refusal(upload(service, b"")) == (422, "empty_file")
    assert refusal(post("/v1/files", content=b"rows")) == (422, "missing_filename")
    assert refusal(post("/v1/files", files=two_files)) == (422, "invalid_form")
    assert refusal(post("/v1/files", content=cut_short, headers=form)) == (422, "invalid_form")
    assert refusal(post("/v1/files", content=b"nonsense", headers=form)) == (422, "invalid_form")
    assert service.objects() == set()


def test_a_name_is_only_text(service):
    names = {
        "../../outside.npy": "outside.npy",
        "a\r\nSet-Cookie: b\x1b[2J": "a__Set-Cookie: b_[2J",
        "<img src=x>'; --": "<img src=x>'; --",
    }
    for given, kept in names.items():
        response = upload(service, filename=given)
        assert response.json()["filename"] == kept
        assert response.headers["Content-Type"] == "application/json"
        assert "Set-Cookie" not in response.headers
    assert all("/files/file_" in key for key in service.objects())


def test_a_file_is_kept_while_a_job_needs_it(service):
    job_id = service.submit(device="gpu")
    path = f"/v1/files/{service.files['teacher']['file']}"
    assert refusal(service.http.delete(path)) == (409, "file_in_use")
    service.client.cancel(job_id)
    assert service.http.delete(path).status_code == 204


def test_deleting_everything_leaves_no_object(service):
    job = service.finish()
    service.client.delete_file(service.files["transfer_set"]["file"])
    assert not any("/labels/" in key for key in service.objects())
    assert service.http.get(f"/v1/jobs/{job.id}/artifacts/student.zip").status_code == 200
    service.client.delete_file(service.files["teacher"]["file"])
    service.client.delete_job(job.id)
    assert service.objects() == set()
