"""Runs the `potstill` command as real processes, and talks to them."""

import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from unittest import mock

import httpx2
import psutil

import potstill_migrations
from potstill.client import Client
from potstill_models import keys
from potstill_models.backend import Backend
from potstill_models.settings import Settings
from tests.support.samples import QUICK
from tests.support.system import clean_environment, wait_until

POTSTILL = [sys.executable, "-m", "potstill_cli"]
OPERATOR_KEY = f"psk_{secrets.token_hex(24)}"
LEASE_SECONDS = 6


def as_environment(settings):
    return {f"POTSTILL_{name.upper()}": str(value) for name, value in settings.items()}


def all_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(alive, processes))


class Process:
    def __init__(self, command, environment, log):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                command, env=environment, cwd=log.parent, stdout=file, stderr=file, process_group=0
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern):
        """Wait for a match in the log."""

        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_until(found)

    @property
    def url(self):
        return self.says(r"Serving at ([^\s\"]+)")[1]

    def ready(self):
        self.says("Worker ready")
        return self

    def family(self):
        """The template, then the runners."""
        return psutil.Process(self.popen.pid).children(recursive=True)

    def runners(self):
        return self.family()[1:]

    def stop(self, number=signal.SIGTERM):
        """Signal the process group, as a terminal does. Returns the exit status."""
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, number)
        return self.popen.wait(60)


class Stack(ExitStack):
    """One database, queue and store. Leaving it kills whatever was started on them."""

    def __init__(self, folder, shared):
        super().__init__()
        self.folder = folder
        self.embedded = not shared
        self.processes = []
        settings = {
            "data_dir": folder / "data",
            "lease_seconds": LEASE_SECONDS,
            "bootstrap_key": OPERATOR_KEY,
            "preload": False,
        }
        # No test may reach the real hub.
        offline = {"HF_HUB_OFFLINE": "1"}
        self.environment = clean_environment() | offline | as_environment(settings) | shared

    def run(self, *arguments, under=(), **settings):
        return subprocess.run(
            [*under, *POTSTILL, *map(str, arguments)],
            env=self.environment | as_environment(settings),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=240,
        )

    def start(self, *arguments, under=(), **settings):
        process = Process(
            [*under, *POTSTILL, *map(str, arguments)],
            self.environment | as_environment(settings),
            self.folder / f"{len(self.processes)}-{arguments[0]}.log",
        )
        self.processes.append(process)
        self.callback(process.stop, signal.SIGKILL)
        return process

    def backend(self, migrate=True, **settings):
        """The stack as this process sees it."""
        with mock.patch.dict(os.environ, self.environment | as_environment(settings), clear=True):
            backend = Backend(Settings())
        self.callback(backend.database.engine.dispose)
        if migrate:
            potstill_migrations.upgrade(backend.database)
        return backend

    def serve(self):
        """An API and one worker, started as each stack's users start them."""
        if self.embedded:
            api = worker = self.start("serve", "--port", 0, "--device", "cpu")
        else:
            assert self.run("migrate").returncode == 0
            api, worker = self.start("api", "--port", 0), self.start("worker", "--device", "cpu")
        return Service(self, self.backend(), api.url, worker.ready())

    def serve_here(self, **settings):
        """An API in this process, which is quicker to start, and no worker."""
        from potstill_api.server import serving

        backend = self.backend(**settings)
        keys.bootstrap(backend.database, backend.settings)
        return Service(self, backend, self.enter_context(serving(backend, "127.0.0.1", 0)))


@dataclass
class Service:
    stack: Stack
    backend: Backend
    url: str
    worker: Process | None = None

    def new_project(self, samples):
        return self._project(keys.create(self.backend.database, secrets.token_hex(8)), samples)

    def operator(self, samples):
        return self._project(OPERATOR_KEY, samples)

    @contextmanager
    def _project(self, key, samples):
        with Client(self.url, key) as client, self.http(key) as http:
            project = Project(self, key, client, http, samples)
            try:
                yield project
            finally:
                for job in client.jobs():  # Or it would hold up the next test's.
                    if not job.ended:
                        client.delete_job(job.id)

    def http(self, key=OPERATOR_KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)


@dataclass
class Project:
    host: Service
    key: str
    client: Client
    http: httpx2.Client
    samples: object

    @cached_property
    def files(self):
        paths = {"teacher": self.samples.onnx, "transfer_set": self.samples.rows}
        return {role: {"file": self.client.upload(path).id} for role, path in paths.items()}

    def spec(self, **fields):
        return {**self.files, "training": QUICK, **fields}

    def submit(self, **fields):
        return self.client.submit(self.spec(**fields)).id

    def finish(self, **fields):
        return self.client.result(self.submit(**fields))

    def until_training(self, job_id):
        def training():
            job = self.client.job(job_id)
            assert not job.ended, job
            return job.stage == "train"

        wait_until(training)
        return job_id

    def checksums(self, job_id):
        return {artifact.name: artifact.sha256 for artifact in self.client.artifacts(job_id)}

    def objects(self):
        """The keys of everything that the project has in the store."""
        backend = self.host.backend
        return set(
            backend.store.written(keys.callers(backend.database, [self.key])[self.key].project_id)
        )

    def command(self, *arguments):
        return self.host.stack.run(*arguments, url=self.host.url, api_key=self.key)


def refusal(response):
    """The status and code of a response, which must be a problem document."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
