import hashlib
import os
import secrets
from unittest import mock

import obstore
import pytest

from potstill import InputError
from potstill_models import store
from potstill_models.errors import Invalid
from potstill_models.tables import ProjectRow
from tests.support import images

pytestmark = pytest.mark.parametrize("stack_name", ["production"])


@pytest.fixture
def lake(desk, stack, samples):
    """A prefix that the desk's project may read, with the samples in it."""
    with mock.patch.dict(os.environ, stack.environment, clear=True):
        lake = store.open_url(uri := f"s3://potstill/lake-{secrets.token_hex(4)}")
        for key, path in {"teacher.onnx": samples.onnx, "a b/rows%.npy": samples.rows}.items():
            obstore.put(lake, key, path.read_bytes())
        with desk.backend.database.read() as session:
            project = session.get(ProjectRow, desk.project_id).name
        desk.configure(uri_prefixes={project: [uri], "another": ["s3://potstill/"]})
        yield mock.Mock(
            uri=uri, project=project, put=lambda key, data: obstore.put(lake, key, data)
        )


def test_a_job_reads_from_s3_and_knows_the_content_again(desk, bench, lake, samples):
    spec = {
        "teacher": {"uri": f"{lake.uri}/teacher.onnx"},
        "transfer_set": {"uri": f"{lake.uri}/a b/rows%.npy"},
    }
    first, second = (desk.run(bench, **spec).report for _ in range(2))
    assert (
        first.provenance["sha256"]["teacher"]
        == hashlib.sha256(samples.onnx.read_bytes()).hexdigest()
    )
    assert (first.soft_labels.cached, second.soft_labels.cached) == (False, True)

    desk.submit(**spec)
    lake.put("teacher.onnx", samples.onnx.read_bytes() + b"\x10\x01")
    error = desk.attempt(bench).error
    assert (error.code, error.param) == ("uri_changed", "teacher.uri")


def test_a_folder_is_read_as_its_zip_would_be(desk, bench, lake):
    for name, content in (images.named(images.pictures(30)) | {".hidden/a.png": b"x"}).items():
        lake.put(f"photos/{name}", content)
    teacher = {
        "file": desk.upload(images.onnx_convnet().SerializeToString()),
        "preprocess": {"scale": 255},
    }
    job = desk.run(bench, teacher=teacher, transfer_set={"uri": f"{lake.uri}/photos/"})
    assert (job.report.rows.transfer, job.report.rows.skipped) == (30, 0)


def test_only_the_projects_own_prefixes_are_open(desk, bench, lake):
    def code(uri):
        with pytest.raises((Invalid, InputError)) as caught:
            desk.submit(teacher={"uri": uri})
        assert caught.value.param == "teacher.uri"
        return caught.value.code

    own = desk.backend.settings.storage_url
    stored = f"{own}/{min(desk.objects())}"
    assert {code(uri) for uri in (f"{lake.uri}x/teacher.onnx", stored, "s3://other/a")} == {
        "uri_not_allowed"
    }
    for steps in ("../a", "./teacher.onnx", "/teacher.onnx", "a\\b"):
        assert code(f"{lake.uri}/{steps}") == "invalid_request"
    assert code(f"{lake.uri}/absent") == code(f"{lake.uri}/absent/") == "unknown_uri"

    # Not even a prefix that holds the service's own store opens that.
    desk.configure(uri_prefixes={lake.project: ["s3://potstill/"]})
    assert {code(uri) for uri in (stored, f"{own}/", "s3://potstill/")} == {"uri_not_allowed"}
    desk.submit(teacher={"uri": f"{lake.uri}/teacher.onnx"})
    desk.configure(uri_prefixes={})
    assert desk.attempt(bench).error.code == "uri_not_allowed"
    desk.configure(uri_prefixes={lake.project: [lake.uri]}, max_upload_bytes=10)
    assert code(f"{lake.uri}/teacher.onnx") == "too_large"
