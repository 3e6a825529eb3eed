"""Does what docs/operations.md says, and then uses the restored service."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from potstill import Client
from tests.support.service import Stack
from tests.support.system import ROOT, program

BACK_UP, RESTORE = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)


def follow(script, stack, folder):
    given = stack.environment
    tools = [Path(program(name)).parent for name in ("pg_dump", "rclone")] + [
        Path(sys.executable).parent
    ]
    remote = {
        "TYPE": "s3",
        "PROVIDER": "Other",
        "ENV_AUTH": "true",
        "ENDPOINT": given["AWS_ENDPOINT_URL"],
        "NO_CHECK_BUCKET": "true",
    }
    environment = given | {f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()}
    environment["OBJECTS"] = given["POTSTILL_STORAGE_URL"].replace("s3://", "store:")
    environment["PATH"] = os.pathsep.join([*map(str, tools), given["PATH"]])
    subprocess.run(["sh", "-ec", script], env=environment, cwd=folder, check=True)


def empty(folder, name, request):
    folder.mkdir()
    if name == "embedded":
        return Stack(folder, {})
    servers, database = request.getfixturevalue("servers"), f"test_{secrets.token_hex(6)}"
    servers.postgres.new_database(database)
    return Stack(
        folder, servers.new_settings() | {"POTSTILL_DATABASE_URL": servers.postgres.url(database)}
    )


@pytest.mark.parametrize("stack_name", ["embedded", "production"])
def test_a_restored_service_has_its_students_keys_and_waiting_jobs(
    stack_name, request, samples, tmp_path
):
    with empty(tmp_path / "old", stack_name, request) as old:
        host = old.serve()
        with host.new_project(samples) as project:
            done, secret = project.finish(), project.client.webhook_secret()
            checksums = project.checksums(done.id)
            host.worker.stop()
            waiting = host.stack.serve_here()
            with Client(waiting.url, project.key) as client:
                queued = client.submit(project.spec()).id
            project.client.jobs = list  # So that leaving deletes nothing.
            if not old.embedded:
                follow(BACK_UP, old, tmp_path)

    with empty(tmp_path / "new", stack_name, request) as new:
        if new.embedded:
            shutil.copytree(old.folder / "data", new.folder / "data")
            shutil.rmtree(old.folder)
        else:
            follow(RESTORE, new, tmp_path)
        with Client(new.serve().url, project.key) as client:
            assert (client.job(done.id), client.webhook_secret()) == (done, secret)
            assert {
                path.name for path in client.download_all(done.id, tmp_path / "out")
            } == checksums.keys()
            assert client.result(queued).report.soft_labels.cached
