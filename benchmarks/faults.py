"""The long run: many jobs on the production stack, while its parts are killed and stopped.

    python -m benchmarks.faults [--jobs 200] [--seed 0]

It checks correctness and times nothing. It needs what the tests need for the production stack.
"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from potstill.errors import ApiError, Unreachable
from potstill_models import collector
from tests.support import samples, servers
from tests.support.service import LEASE_SECONDS, Service, Stack, all_gone, refusal
from tests.support.system import free_ports, wait_until

WORKERS = 3
ROUNDS = 2
SEEDS = 5
TRAINING = {"epochs": 40, "batch_size": 8, "synthetic_rows": 64}
OUTAGE_SECONDS = 1.5 * LEASE_SECONDS


class Faults:
    """The service's processes, and the ways in which they are made to fail."""

    def __init__(self, stack, shared, chance):
        self._stack, self._shared, self._chance = stack, shared, chance
        (self._port,) = free_ports(1)
        backend = stack.backend()
        self._api = self._start_api()
        self._workers = [self._start_worker() for _ in range(WORKERS)]
        self.service = Service(stack, backend, self._api.url)

    def all(self):
        return [
            self.kill_a_worker,
            self.stop_postgres,
            self.pause_a_worker,
            self.wipe_redis,
            self.terminate_a_worker,
            self.stop_s3,
            self.kill_a_runner,
            self.kill_the_api,
        ]

    def kill_a_worker(self):
        self._replace_a_worker(signal.SIGKILL)

    def terminate_a_worker(self):
        assert self._replace_a_worker(signal.SIGTERM) == 0

    def pause_a_worker(self):
        worker = self._busy_worker().popen
        worker.send_signal(signal.SIGSTOP)
        time.sleep(2 * LEASE_SECONDS)
        worker.send_signal(signal.SIGCONT)

    def kill_a_runner(self):
        for runner in self._busy_worker().runners():
            with suppress(psutil.NoSuchProcess):
                runner.kill()

    def kill_the_api(self):
        self._api.stop(signal.SIGKILL)
        self._api = self._start_api()

    def wipe_redis(self):
        self._outage("broker", self._shared.redis)

    def stop_postgres(self):
        self._outage("database", self._shared.postgres)

    def stop_s3(self):
        self._outage("storage", self._shared.s3, self._shared.seaweedfs)

    def busy_workers(self):
        return [worker for worker in self._workers if worker.runners()]

    def check_survivors(self):
        for process in (self._api, *self._workers):
            assert process.popen.poll() is None, process.log

    def _outage(self, part, *stopped):
        with ExitStack() as outage, self.service.http() as http:
            for server in stopped:
                outage.enter_context(server.down())
            ready = http.get("/readyz")
            assert refusal(ready) == (503, "not_ready")
            assert part in ready.json()["detail"]
            if part != "broker":
                upload = http.post("/v1/files?filename=a", content=b"rows")
                assert refusal(upload) == (503, f"{part}_unavailable")
            time.sleep(OUTAGE_SECONDS)

    def _replace_a_worker(self, number):
        worker = self._busy_worker()
        family, status = worker.family(), worker.stop(number)
        wait_until(lambda: all_gone(family))
        self._workers[self._workers.index(worker)] = self._start_worker()
        return status

    def _busy_worker(self):
        return self._chance.choice(self.busy_workers() or self._workers)

    def _start_api(self):
        api = self._stack.start("api", "--port", self._port)
        api.says("Serving")
        return api

    def _start_worker(self):
        return self._stack.start("worker", "--device", "cpu").ready()


def patiently(request):
    def answer():
        try:
            return [request()]
        except (ApiError, Unreachable) as error:
            assert getattr(error, "status", 503) == 503, error

    return wait_until(answer, 600)[0]


def run_jobs(project, count, faults, under_way):
    """Each fault strikes once a new share of the jobs is under way."""

    def run(number):
        spec = project.spec(training=TRAINING | {"seed": number % SEEDS})
        job = patiently(lambda: project.client.submit(spec, idempotency_key=str(number)))
        return patiently(lambda: project.client.wait(job.id, timeout=900))

    pool, futures = ThreadPoolExecutor(3 * WORKERS), []
    try:
        for turn, fault in enumerate(faults):
            futures.extend(pool.submit(run, number) for number in range(turn, count, len(faults)))
            wait_until(lambda: under_way() or all(future.done() for future in futures), 600)
            print(fault.__name__, file=sys.stderr)
            fault()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def verify(project, jobs, folder):
    client, students, published = project.client, {}, 0
    assert sorted(job.id for job in client.jobs()) == sorted({job.id for job in jobs})
    for job in jobs:
        events = list(client.events(job.id))
        endings = [event.status for event in events if event.status not in ("queued", "running")]
        assert endings == [job.status], job.id
        if job.error:
            assert job.error.message.startswith("Gave up after 3"), job.error
            continue
        # The client refuses a download that does not match its checksum.
        published += len(patiently(lambda job=job: client.download_all(job.id, folder)))
        student = project.checksums(job.id)["student.safetensors"]
        # A killed runner is retried in smaller micro-batches, which round differently.
        if not any("memory" in (event.message or "") for event in events):
            assert students.setdefault(job.spec["training"]["seed"], student) == student, events

    backend = project.host.backend
    backend.settings = backend.settings.model_copy(update={"garbage_seconds": 0})
    list(collector.collect(backend))
    assert sum("/jobs/" in key for key in project.objects()) == published
    return published


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with (
        TemporaryDirectory() as folder,
        servers.running() as shared,
        Stack(Path(folder), shared.new_settings()) as stack,
    ):
        faults = Faults(stack, shared, chance)
        with faults.service.new_project(samples.write(stack.folder)) as project:
            project.spec()  # Uploads the files.
            caused = faults.all() * ROUNDS
            jobs = run_jobs(project, options.jobs, caused, faults.busy_workers)
            faults.check_survivors()
            artifacts = verify(project, jobs, stack.folder / "downloads")
        tracebacks = [process.log for process in stack.processes if "Traceback" in process.log]
        assert not tracebacks, tracebacks[0]

    print("Faults:", dict(Counter(fault.__name__ for fault in caused)))
    print("Jobs by status:", dict(Counter(job.status for job in jobs)))
    print("Jobs by attempts:", dict(sorted(Counter(job.attempt for job in jobs).items())))
    print(f"Each job ended once. All {artifacts} artifacts match their checksums.")
    print("Each seed gave one student, apart from retries for memory. No stray object is left.")


if __name__ == "__main__":
    main()
