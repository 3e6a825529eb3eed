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
    ports = ()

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
        for port in self.ports:  # SeaweedFS puts these in /tmp, whatever it is told.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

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
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def url(self, name):
        return f"postgresql://potstill:{SECRET}@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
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
        self.ports = free_ports(len(names))
        self._ports = dict(zip(names, self.ports, strict=True))
        self.port = self._ports["s3.port"]

    def address(self, part):
        return f"127.0.0.1:{self._ports[f'{part}.port']}.{self._ports[f'{part}.port.grpc']}"

    def command(self):
        return [
            self._program,
            *COMPOSE["seaweedfs"]["command"],
            # Of two flags with one name, the later counts.
            f"-dir={self.folder}",
            "-s3.ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=64",
            f"-filer.localSocket={self.folder}/filer.sock",
            f"-s3.localSocket={self.folder}/s3.sock",
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def answers(self):
        return httpx2.get(f"http://127.0.0.1:{self.port}/healthz", trust_env=False).is_success

    def create_bucket(self):
        script = COMPOSE["bucket"]["command"][0].replace("127.0.0.1:9333", self.address("master"))
        shell = self._spawn(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = shell.communicate(timeout=120)
        assert shell.returncode == 0, output


class S3Gateway(Server):
    """A second way into SeaweedFS, which unlike the whole server is quick to restart."""

    def __init__(self, seaweedfs):
        super().__init__()
        self._filer = seaweedfs.address("filer")
        self.port, self._grpc_port = self.ports = free_ports(2)

    def command(self):
        ports = [f"-port={self.port}", f"-port.grpc={self._grpc_port}", "-port.iceberg=0"]
        places = [f"-filer={self._filer}", "-ip.bind=127.0.0.1", "-localSocket=s3.sock"]
        return [program("weed"), "s3", *places, *ports]

    answers = SeaweedFs.answers


@dataclass
class Servers:
    postgres: Postgres
    redis: Redis
    seaweedfs: SeaweedFs
    s3: S3Gateway

    def new_settings(self):
        """An empty database, queue and prefix, as environment variables."""
        name = f"test_{secrets.token_hex(6)}"
        return S3_KEY | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3.port}",
            "POTSTILL_DATABASE_URL": self.postgres.new_schema(name),
            "POTSTILL_BROKER_URL": self.redis.new_database(),
            "POTSTILL_STORAGE_URL": f"s3://potstill/{name}",
        }


@contextmanager
def running():
    with ExitStack() as stack:

        def started(server):
            stack.callback(server.remove)
            server.start()
            return server

        seaweedfs = started(SeaweedFs())
        postgres, broker = started(Postgres()), started(Redis())
        seaweedfs.wait()
        s3 = started(S3Gateway(seaweedfs))
        seaweedfs.create_bucket()
        for server in (postgres, broker, s3):
            server.wait()
        yield Servers(postgres, broker, seaweedfs, s3)
