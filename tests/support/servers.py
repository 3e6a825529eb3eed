"""Throwaway Postgres, Redis and SeaweedFS on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import httpx2
import psycopg
import redis
import yaml

from tests.support.system import ROOT, clean_environment, free_ports, program, wait_until

SECRET = secrets.token_hex(12)
S3_KEY = {"AWS_ACCESS_KEY_ID": "potstill", "AWS_SECRET_ACCESS_KEY": SECRET}
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


class Server:
    stop_signal = signal.SIGKILL
    user = None

    def __init__(self):
        # Not pytest's folder, which only its owner may enter.
        self.folder = Path(mkdtemp(prefix="potstill-test-"))
        self.environment = clean_environment() | S3_KEY
        self._process = None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self._process = self._spawn(self.command(), stdout=log, stderr=log)

    def wait(self):
        def ready():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError, redis.RedisError, httpx2.TransportError):
                return self.answers()

        wait_until(ready)

    def stop(self):
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()
            self.wait()

    def _spawn(self, command, **options):
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, user=self.user, **options
        )


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # As a crash, but it takes its children along.
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __init__(self):
        initdb = program("initdb")
        super().__init__()
        (self.port,) = free_ports(1)
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["--no-sync", "--auth=trust", "--username=potstill", "--encoding=UTF8"]
        setup = self._spawn([initdb, *options, "--no-locale", "data"], stdout=subprocess.DEVNULL)
        assert setup.wait() == 0

    def command(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [program("postgres"), "-D", "data", "-F", *address]

    def answers(self):
        return self._execute("SELECT 1")

    def new_database(self, name):
        self._execute(f"CREATE DATABASE {name}")

    def new_schema(self, name):
        """As good as a database, and much quicker to make."""
        self._execute(f"CREATE SCHEMA {name}")
        return f"{self._url('postgres')}?options=-csearch_path%3D{name}"

    def _url(self, name):
        return f"postgresql://potstill:{SECRET}@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)


class Redis(Server):
    def __init__(self):
        self._program = program("redis-server")
        super().__init__()
        (self.port,) = free_ports(1)
        self._databases = iter(range(1, 1000))

    def command(self):
        options = [SECRET if "${" in word else word for word in COMPOSE["redis"]["command"][1:]]
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [self._program, *options, *address, "--databases", "1000"]

    def answers(self):
        with redis.Redis.from_url(self._url(0)) as client:
            return client.ping()

    def new_database(self):
        return self._url(next(self._databases))

    def _url(self, number):
        return f"redis://:{SECRET}@127.0.0.1:{self.port}/{number}"


class SeaweedFs(Server):
    """Started, and given its bucket, by the commands in the compose file."""

    def __init__(self):
        self._program = program("weed")
        super().__init__()
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def command(self):
        return [
            self._program,
            *COMPOSE["seaweedfs"]["command"],
            # Of two flags with one name, the later counts.
            f"-dir={self.folder}",
            "-s3.ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=64",
            "-master.electionTimeout=400ms",  # Or a restart waits 20 s for an election.
            f"-filer.localSocket={self.folder}/filer.sock",
            f"-s3.localSocket={self.folder}/s3.sock",
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def answers(self):
        return httpx2.get(f"{self.url}/healthz", trust_env=False).is_success

    def create_bucket(self):
        master = f"{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        script = COMPOSE["bucket"]["command"][0].replace("9333", master)
        shell = self._spawn(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = shell.communicate(timeout=120)
        assert shell.returncode == 0, output


@dataclass
class Servers:
    postgres: Postgres
    redis: Redis
    s3: SeaweedFs

    def new_settings(self):
        """An empty database, queue and prefix, as environment variables."""
        name = f"test_{secrets.token_hex(6)}"
        return S3_KEY | {
            "AWS_ENDPOINT_URL": self.s3.url,
            "POTSTILL_DATABASE_URL": self.postgres.new_schema(name),
            "POTSTILL_BROKER_URL": self.redis.new_database(),
            "POTSTILL_STORAGE_URL": f"s3://potstill/{name}",
        }


@contextmanager
def running():
    with ExitStack() as stack:
        started = {}
        for name, kind in {"s3": SeaweedFs, "redis": Redis, "postgres": Postgres}.items():
            started[name] = kind()
            stack.callback(started[name].remove)
            started[name].start()
        for server in started.values():
            server.wait()
        started["s3"].create_bucket()
        yield Servers(**started)
