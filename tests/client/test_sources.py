from pathlib import Path

import pytest

from potstill import InputError, sources


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models/small").mkdir(parents=True)
    Path("rows.csv").touch()


def test_names_go_into_the_spec_and_paths_are_uploaded():
    spec = {"teacher": {"revision": "v1"}}
    fields, paths = sources.plan(spec, "team/model.v2", "rows.csv", None, "models/small")
    assert fields["teacher"] == {"hub": "team/model.v2", "revision": "v1"}
    assert fields["student"] == {"name": "pretrained"}
    assert paths == {"transfer_set": Path("rows.csv"), "student": Path("models/small")}
    assert sources.plan({}, "job_01ab", "rows.csv", None, None)[0]["teacher"] == {"job": "job_01ab"}


@pytest.mark.parametrize("typo", ["models/smal", "out/model.onnx", "model", "./a/b", Path("a/b")])
def test_a_mistyped_path_is_not_taken_for_a_hub_name(typo):
    with pytest.raises(InputError, match="does not exist"):
        sources.plan({}, typo, "rows.csv", None, None)
