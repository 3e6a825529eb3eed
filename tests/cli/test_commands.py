import json
import re
import signal
import subprocess
import sys

import pytest

from tests.support.service import all_gone
from tests.support.system import wait_until

QUICK = ["--set", "training.epochs=5", "--set", "training.synthetic_rows=0"]
ENDLESS = ["--set", "training.epochs=1000000", "--set", "training.synthetic_rows=0"]

embedded = pytest.mark.parametrize("stack_name", ["embedded"])
production = pytest.mark.parametrize("stack_name", ["production"])


@production
def test_distill_prints_the_table_and_saves_the_student(service, samples, tmp_path):
    arguments = ["--activation", "relu", "--hidden", 4, "-o", tmp_path, *QUICK]
    exam = ["--eval", samples.labelled, "--eval-label", "y"]
    done = service.command("distill", samples.weights, samples.rows, *arguments, *exam)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Parameters\s+21\s+43", done.stdout)
    assert "on 100 eval rows" in done.stdout
    assert (tmp_path / "student.zip").exists()


@embedded
def test_distill_reports_failures_in_one_line(service, samples):
    misspelt = service.command("distill", samples.onnx, samples.rows, "--set", "trainng.seed=1")
    failed = service.command("distill", samples.weights, samples.rows)
    assert (misspelt.returncode, failed.returncode) == (1, 3)
    assert misspelt.stderr == "Error: trainng: unknown field; did you mean `training`?\n"
    assert re.search(r"^Error: .*architecture.*\n\Z", failed.stderr, re.MULTILINE)


@embedded
def test_jobs(service, tmp_path):
    done, stuck = service.submit(metadata={"team": "a"}), service.submit(device="gpu")

    def jobs(*arguments):
        return service.command("jobs", *arguments)

    assert "Agreement" in jobs("wait", done).stdout
    assert re.search(f"{stuck} +queued.*No gpu worker", jobs("list").stdout)
    tagged = json.loads(jobs("list", "--metadata", "team=a", "--json").stdout)
    assert [job["id"] for job in tagged] == [done]
    assert jobs("cancel", stuck).stdout == f"{stuck}: cancelled\n"
    assert str(tmp_path / "student.onnx") in jobs("download", done, "-o", tmp_path).stdout
    assert jobs("delete", done).returncode == 0
    assert jobs("show", done).stderr == f"Error: There is no job '{done}'.\n"


@production
def test_keys(service):
    stack = service.host.stack
    key = stack.run("keys", "create", "--project", "from the shell").stdout.removesuffix("\n")
    with service.host.http(key) as http:
        assert http.get("/v1/jobs").status_code == 200
        listed = stack.run("keys", "list").stdout
        assert key not in listed
        key_id = re.search(r"(key_\w+) +from the shell +member", listed)[1]
        assert stack.run("keys", "revoke", key_id).returncode == 0
        assert http.get("/v1/jobs").status_code == 401


@embedded
def test_ctrl_c_cancels_a_distill_that_started_its_own_service(stack, samples):
    distill = stack.start("distill", samples.onnx, samples.rows, *ENDLESS)
    distill.says("train\n")
    family = distill.family()
    assert len(family) == 2
    assert distill.stop(signal.SIGINT) == 130
    assert all_gone(family)
    assert re.search(r"Cancelled job_\w+\n\Z", distill.log)


@embedded
def test_a_local_command_finds_serve_and_ctrl_c_leaves_nothing(stack, samples):
    stack.environment.pop("POTSTILL_BOOTSTRAP_KEY")
    serve = stack.start("serve", "--port", 0, preload=True).ready()
    assert serve.url.startswith("http://127.0.0.1:")
    assert serve.family()[0].cmdline()[-1] == "--preload"
    stack.start("distill", samples.onnx, samples.rows, *ENDLESS)
    wait_until(serve.runners)
    family = serve.family()
    assert serve.stop(signal.SIGINT) == 0
    assert all_gone(family)
    assert serve.log.endswith("handed back\n")
    assert (stack.folder / "data/bootstrap.key").read_text() not in serve.log


@embedded
def test_demo(stack):
    done = stack.run("demo")
    assert done.returncode == 0, done.stderr
    assert re.search(r"Parameters\s+301,066\s+1,210", done.stdout)
    assert float(re.search(r"Agreement (\S+)", done.stdout)[1]) > 0.97
    assert (stack.folder / "demo/student.zip").exists()
    assert not (stack.folder / "data").exists()


@production
def test_a_shared_database_is_migrated_only_when_asked(stack):
    refused = stack.run("api", "--port", 0)
    assert refused.returncode == 1
    assert "Run `potstill migrate`" in refused.stderr


@embedded
def test_a_bad_setting_is_named_but_not_shown(stack):
    refused = stack.run("migrate", lease_seconds=0, database_url="mysql://user:hunter2@host/db")
    assert refused.returncode == 1
    assert re.fullmatch(
        "Error: POTSTILL_DATABASE_URL: .*POTSTILL_LEASE_SECONDS.*\n", refused.stderr
    )
    assert "hunter2" not in refused.stderr


def test_a_missing_extra_prints_its_install_command():
    without_torch = "import sys; sys.modules['torch'] = None; import potstill_cli.__main__"
    refused = subprocess.run(
        [sys.executable, "-c", without_torch, "worker"], capture_output=True, text=True
    )
    assert refused.returncode == 1
    assert 'pip install ".[worker]"' in refused.stderr
