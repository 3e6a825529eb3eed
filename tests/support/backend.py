"""Drives jobs without HTTP or Celery, for tests that must choose the order of events."""

import hashlib
import os
import secrets
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from unittest import mock

from sqlalchemy import update

from potstill.validation import parse_spec
from potstill_models import files, jobs, keys, leases, results
from potstill_models.paging import Window
from potstill_models.settings import Settings
from potstill_models.store import file_key
from potstill_models.tables import FileRow, JobRow, new_id
from potstill_worker import runners
from potstill_worker.attempt import Attempt, Bench
from tests.support.samples import QUICK
from tests.support.system import ROOT

RUNNER_BYTES = 2**31


class Desk:
    """A new project, with the sample teacher and rows uploaded."""

    def __init__(self, backend, samples):
        self.backend = backend
        key = keys.create(backend.database, secrets.token_hex(8))
        self.project_id = keys.callers(backend.database, [key])[key].project_id
        self.teacher = self.upload(samples.onnx.read_bytes())
        self.rows = self.upload(samples.rows.read_bytes(), "rows.npy")

    def configure(self, **settings):
        self.backend.settings = self.backend.settings.model_copy(update=settings)

    def upload(self, content, filename="upload"):
        row = FileRow(id=new_id("file"), project_id=self.project_id, filename=filename)
        row.bytes, row.sha256 = len(content), hashlib.sha256(content).hexdigest()
        self.backend.store.put(file_key(self.project_id, row.id), BytesIO(content))
        return files.record(self.backend, row).id

    def submit(self, script=None, **fields):
        spec = {"teacher": {"file": self.teacher}, "transfer_set": {"file": self.rows}}
        spec |= {"training": QUICK, "metadata": {"script": script} if script else {}, **fields}
        return jobs.submit(self.backend, self.project_id, parse_spec(spec), None).id

    def claim(self, queue="cpu"):
        return leases.claim(self.backend, "worker_test", queue)

    def attempt(self, bench, **changes):
        """Make one attempt at the next job, and return that job as it then is."""
        lease = self.claim()
        Attempt(replace(lease, **changes), bench).run()
        return self.job(lease.job_id)

    def run(self, bench, script=None, **fields):
        """Submit a job and attempt it until it ends."""
        job = self.job(self.submit(script, **fields))
        while not job.ended:
            self.skip_ahead(job.id)
            job = self.attempt(bench)
        return job

    def skip_ahead(self, job_id):
        """To when the job's lease or delay has run out."""
        with self.backend.database.write() as session:
            session.execute(update(JobRow).where(JobRow.id == job_id).values(due=0, not_before=0))

    def job(self, job_id):
        return jobs.several(self.backend, {key := (self.project_id, job_id)})[key]

    def row(self, job_id):
        with self.backend.database.read() as session:
            return session.get(JobRow, job_id)

    def events(self, job_id):
        return results.events(self.backend, self.project_id, job_id, Window(1000)).data

    def objects(self, under=""):
        return set(self.backend.store.written(f"{self.project_id}/{under}"))


@contextmanager
def scripted_bench(scratch):
    with (
        mock.patch.object(runners, "TEMPLATE_MODULE", "tests.support.stand_in"),
        mock.patch.dict(os.environ, PYTHONPATH=str(ROOT), POTSTILL_BOOTSTRAP_KEY="a secret"),
    ):
        template = runners.Template(Settings.model_construct(max_runner_bytes=RUNNER_BYTES))
    with template:
        yield Bench(template, scratch, "cpu", threads=1)
