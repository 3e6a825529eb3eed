"""No image is built here. The compose file's commands and settings run as plain processes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import SECRET
from tests.support.service import OPERATOR_KEY, Service
from tests.support.system import ROOT, clean_environment, free_ports, program

SECRETS = {
    "POSTGRES_PASSWORD": SECRET,
    "REDIS_PASSWORD": SECRET,
    "S3_SECRET_KEY": SECRET,
    "POTSTILL_BOOTSTRAP_KEY": OPERATOR_KEY,
}


@pytest.fixture
def config(tmp_path):
    def render(secrets):
        # From an empty folder, so that a developer's own `.env` plays no part.
        place = ["--file", ROOT / "docker-compose.yml", "--project-directory", tmp_path]
        command = [program("docker-compose"), *place, "--profile", "gpu", "config", "--format=json"]
        environment = clean_environment() | secrets
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return render


@pytest.fixture
def services(config):
    return json.loads(config(SECRETS).stdout)["services"]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(config, name):
    result = config(SECRETS | {name: ""})
    assert result.returncode != 0
    assert name in result.stderr


def test_only_the_api_is_published_and_all_that_lasts_is_checked(services):
    def having(field):
        return {name for name, service in services.items() if field in service}

    assert having("ports") == {"api"}
    assert services["api"]["ports"][0]["host_ip"] == "127.0.0.1"
    assert having("healthcheck") == services.keys() - {"migrate", "bucket"}
    assert having("volumes") == {"postgres", "seaweedfs", "worker", "gpu-worker"}
    assert having("profiles") == {"gpu-worker"}


def test_the_image_holds_every_package_and_does_not_run_as_root():
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    let_in = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert {path.parts[-3] for path in ROOT.glob("*/potstill*/py.typed")} <= let_in


@pytest.mark.parametrize("stack_name", ["production"])
def test_the_commands_and_settings_make_a_working_service(services, stack, servers, samples):
    (port,) = free_ports(1)
    servers.postgres.new_database("potstill")
    here = {
        "postgres:5432": f"127.0.0.1:{servers.postgres.port}",
        "redis:6379": f"127.0.0.1:{servers.redis.port}",
        "seaweedfs:8333": f"127.0.0.1:{servers.seaweedfs.port}",
        "0.0.0.0": "127.0.0.1",
        "8000": str(port),
    }
    pattern = r"\b(" + "|".join(map(re.escape, here)) + r")\b"
    services = json.loads(re.sub(pattern, lambda found: here[found[0]], json.dumps(services)))
    image = {"POTSTILL_DATA_DIR": str(stack.folder / "data"), "POTSTILL_PRELOAD": "false"}

    def environment(name):
        return clean_environment() | image | services[name]["environment"]

    def start(name):
        stack.environment = environment(name)
        return stack.start(*services[name]["command"])

    def healthy(name):
        _, executable, *arguments = services[name]["healthcheck"]["test"]
        command = [Path(sys.executable).with_name(executable), *arguments]
        return subprocess.run(command, env=environment(name), capture_output=True).returncode == 0

    assert start("migrate").popen.wait() == 0
    assert not healthy("api")
    assert not healthy("worker")
    api, worker = start("api"), start("worker")
    with Service(stack, None, api.url, worker.ready()).operator(samples) as project:
        assert project.client.download_all(project.finish().id, stack.folder / "student")
    assert healthy("api")
    assert healthy("worker")
    assert (api.stop(), worker.stop()) == (0, 0)
