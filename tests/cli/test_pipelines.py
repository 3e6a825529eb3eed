"""What an unattended pipeline relies on: a spec file, JSON and exit statuses."""

import json
import shutil

import click
import pytest

from potstill_cli.main import main

pytestmark = pytest.mark.parametrize("stack_name", ["embedded"])

SPEC = """\ufeff# Paths start at this file.
teacher: {file: teacher.onnx}
transfer_set: {file: rows.npy}
student: {hidden: [1]}
training: {epochs: 1, synthetic_rows: 0, learning_rate: 1e-3}
goal: {min_fidelity: 0.999}
"""


def answer(done, status=0):
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_a_spec_file_gates_on_its_goal(service, samples, tmp_path):
    for path in (samples.onnx, samples.rows):
        shutil.copy(path, tmp_path)
    (spec := tmp_path / "job.yaml").write_text(SPEC, "utf-8")
    usual = "distill", "--spec", spec, "--json", "-o", tmp_path / "out"
    job = answer(service.command(*usual, "--seed", 3), 4)
    assert (job["report"]["goal"]["met"], job["spec"]["training"]["seed"]) == (False, 3)
    assert (tmp_path / "out/student.zip").exists()
    assert answer(service.command("jobs", "wait", job["id"], "--json"), 4) == job
    assert answer(service.command(*usual, "--min-fidelity", 0.01))["report"]["goal"]["met"]
    failed = answer(service.command(*usual, samples.weights), 3)
    assert failed["error"]["code"] == "missing_architecture" and failed["id"].startswith("job_")
    assert answer(service.command("jobs", "delete", job["id"], "--json"))["deleted"]

    for content, reason in [
        (SPEC + "goal: {}", "twice"),
        ("a: [", "not YAML"),
        ("teacher: {file: no.onnx}", "does not exist"),
    ]:
        spec.write_text(content, "utf-8")
        assert reason in answer(service.command(*usual), 1)["error"]["message"]


def test_every_command_takes_json(stack_name):
    def leaves(command):
        if not isinstance(command, click.Group):
            return [command]
        return [leaf for inner in command.commands.values() for leaf in leaves(inner)]

    assert [c.name for c in leaves(main) if not any("--json" in p.opts for p in c.params)] == []


def test_keys_as_json(stack):
    old = answer(stack.run("keys", "create", "--project", "a", "--read-only", "--json"))["key"]
    assert answer(stack.run("keys", "rotate", old, "--json"))["key"] != old
    listed = answer(stack.run("keys", "list", "--json"))
    assert [(key["read_only"], bool(key["revoked_at"])) for key in listed] == [
        (True, True),
        (True, False),
    ]


def test_doctor_names_what_is_wrong(service, stack):
    def statuses(done, status):
        return {each["check"]: each["status"] for each in answer(done, status)["checks"]}

    assert statuses(service.command("doctor", "--json"), 0) == {"install": "ok", "service": "ok"}
    assert (
        statuses(stack.run("doctor", "--json", url=service.host.url, api_key="no"), 1)["service"]
        == "fault"
    )
    assert statuses(stack.run("doctor", "--json", uri_prefixes="s3://a"), 1)["settings"] == "fault"
    found = statuses(
        stack.run("doctor", "--json", database_url=f"sqlite:///{stack.folder}/empty.db"), 1
    )
    assert (found["database"], found["storage"], found["broker"]) == ("fault", "ok", "ok")
    assert "runner" in found
