import re
import shutil
import subprocess
import zipfile

import pytest

from potstill_models.settings import Settings
from tests.support.system import ROOT, clean_environment, program

DOCS = ROOT / "docs"


def test_the_curl_walk_through_ends_with_a_student(service, samples, tmp_path):
    program("curl")
    script = re.search(r"```sh\n(api.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for path in (samples.onnx, samples.rows):
        shutil.copy(path, tmp_path)
    address = {"POTSTILL_URL": service.host.url, "POTSTILL_API_KEY": service.key}
    subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=clean_environment() | address, check=True
    )
    with zipfile.ZipFile(tmp_path / "student.zip") as bundle:
        assert "student.onnx" in bundle.namelist()


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_every_route_is_documented(service):
    paths, text = service.http.get("/openapi.json").json()["paths"], (DOCS / "api.md").read_text()
    for path, methods in paths.items():
        for method in methods:
            assert f"`{method.upper()} {re.sub('(job|file)_id', 'id', path)}" in text


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `POTSTILL_(\w+)`", (DOCS / "deployment.md").read_text(), re.M)
    assert {name.upper() for name in Settings.model_fields} <= set(documented)
