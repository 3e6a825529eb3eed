"""The HTTP client."""

import os
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from string import punctuation
from tempfile import TemporaryDirectory
from typing import Any, Self
from urllib.parse import quote

from pydantic import BaseModel

from potstill import live, local, sources, transfers
from potstill.connection import Connection
from potstill.errors import JobCancelled, JobFailed, PotstillError, Unreachable
from potstill.packing import packed
from potstill.resources import (
    Artifact,
    Delivery,
    Event,
    Job,
    Metric,
    Page,
    Status,
    StoredFile,
    WebhookSecret,
    Worker,
)
from potstill.sources import StrPath
from potstill.spec import Spec
from potstill.validation import with_files


class Client:
    """Talks to one Potstill service, as one project.

    `url` and `api_key` default to `POTSTILL_URL` and `POTSTILL_API_KEY`, and then to the
    embedded service that is running on this machine.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        url = url or default_url()
        if url is None:
            raise Unreachable(
                "no_service", "No service is running. Start `potstill serve` or set POTSTILL_URL."
            )
        key = api_key or os.environ.get("POTSTILL_API_KEY") or local.key_for(url)
        if key is None:
            raise PotstillError("no_key", f"No API key for {url}. Set POTSTILL_API_KEY.")
        self.url = url
        self._connection = Connection(url, key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def distill(
        self,
        teacher: Any,
        data: Any,
        *,
        eval_data: Any = None,
        student: StrPath | None = None,
        tokenizer: Any = None,
        spec: Mapping[str, Any] | None = None,
        output: StrPath | None = None,
        idempotency_key: str | None = None,
        progress: bool | None = None,
    ) -> Job:
        """Upload, submit and wait. Downloads the artifacts into `output`, if given.

        `teacher` is a file, a folder, an `s3://` URI, a hub name such as
        `"timm/resnet18.a1_in1k"`, or the id of an earlier job. Or it is a live model of PyTorch,
        transformers or scikit-learn, which is converted here and checked against the original. A
        transformers model that was not loaded by name needs its `tokenizer`. A list of teachers is
        an ensemble, and the method `mutual` takes None.

        `data` and `eval_data` are a file, a folder or a URI; or an array, a tensor, a DataFrame,
        a list of strings or of dicts, or a dict of arrays.
        `student` is a pretrained model to start from, as a folder or a hub name.
        `spec` holds any other fields, such as `{"student": {"hidden": [16]}}`.
        Raises `JobFailed` unless the job succeeds.
        """
        started = self.start(
            teacher,
            data,
            eval_data=eval_data,
            student=student,
            tokenizer=tokenizer,
            spec=spec,
            idempotency_key=idempotency_key,
        )
        job = self.result(started.id, progress=progress)
        if output is not None:
            self.download_all(job.id, output)
        return job

    def start(
        self,
        teacher: Any,
        data: Any,
        *,
        eval_data: Any = None,
        student: StrPath | None = None,
        tokenizer: Any = None,
        spec: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Job:
        """Upload and submit, without waiting."""
        spec = spec or {}
        with TemporaryDirectory(prefix="potstill-") as name:
            folder = Path(name)
            rows, eval_rows = (
                live.data(data, folder / "transfer_set"),
                live.data(eval_data, folder / "eval_set"),
            )
            teachers = live.teachers(teacher, folder, rows, tokenizer, spec)
            fields, paths = sources.plan(spec, teachers, rows, eval_rows, student)
            file_ids = {role: self.upload(path).id for role, path in paths.items()}
        return self.submit(with_files(fields, file_ids), idempotency_key=idempotency_key)

    def upload(self, path: StrPath, *, reuse: bool = True) -> StoredFile:
        """Upload a file. A folder, or an ONNX file with weights beside it, goes as one zip.

        With `reuse`, a file that the project has under the same name is not sent again.
        """
        with packed(Path(path)) as source:
            known = transfers.known(self._connection, source) if reuse else None
            return known or transfers.upload(self._connection, source)

    def files(self) -> Iterator[StoredFile]:
        return self._pages(Page[StoredFile], "/v1/files")

    def delete_file(self, file_id: str) -> None:
        self._connection.request("DELETE", f"/v1/files/{quote(file_id, safe='')}")

    def submit(self, spec: Spec | Mapping[str, Any], *, idempotency_key: str | None = None) -> Job:
        """Queue a job. Submitting twice with one `idempotency_key` makes one job."""
        body = spec.model_dump(mode="json", exclude_none=True) if isinstance(spec, Spec) else spec
        headers = {"Idempotency-Key": quote(idempotency_key or uuid.uuid4().hex, punctuation + " ")}
        return self._fetch(Job, "POST", "/v1/jobs", json=body, headers=headers)

    def job(self, job_id: str, *, wait: float = 0) -> Job:
        """The job as it is now, or as soon as it ends within `wait` seconds."""
        return self._fetch(Job, "GET", _job_path(job_id), params={"wait": wait})

    def jobs(
        self, *, status: Status | None = None, metadata: Mapping[str, str] | None = None
    ) -> Iterator[Job]:
        """This project's jobs, newest first."""
        filters = {f"metadata.{key}": value for key, value in (metadata or {}).items()}
        return self._pages(Page[Job], "/v1/jobs", filters | ({"status": status} if status else {}))

    def wait(self, job_id: str, *, timeout: float | None = None) -> Job:
        """Block until the job ends, however it ends. Raises `TimeoutError` after `timeout`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            job = self.job(job_id, wait=min(30, max(0, deadline - time.monotonic())))
            if job.ended:
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{job_id} is still {job.status} after {timeout} s")

    def result(self, job_id: str, *, progress: bool | None = None) -> Job:
        """Block until the job succeeds. Raises `JobFailed` if it ends otherwise.

        `progress` shows on stderr; by default, in a terminal or a notebook.
        """
        with self._showing(job_id, progress):
            job = self.wait(job_id)
        if job.error:
            raise JobFailed(job.id, job.error.code, job.error.message, job.error.param)
        if job.status == "cancelled":
            raise JobCancelled(job.id, "cancelled", f"{job.id} was cancelled.")
        return job

    def cancel(self, job_id: str) -> Job:
        return self._fetch(Job, "POST", _job_path(job_id, "cancel"))

    def delete_job(self, job_id: str) -> None:
        """Remove the job with its artifacts, stopping it first if it is running."""
        self._connection.request("DELETE", _job_path(job_id))

    def events(self, job_id: str) -> Iterator[Event]:
        return self._pages(Page[Event], _job_path(job_id, "events"))

    def metrics(self, job_id: str) -> Iterator[Metric]:
        return self._pages(Page[Metric], _job_path(job_id, "metrics"))

    def artifacts(self, job_id: str) -> list[Artifact]:
        return self._fetch(Page[Artifact], "GET", _job_path(job_id, "artifacts")).data

    def download(self, job_id: str, name: str, path: StrPath) -> Path:
        """Save one artifact, resuming if cut off. `path` appears once the checksum has matched."""
        return transfers.download(
            self._connection, _job_path(job_id, "artifacts", name), Path(path)
        )

    def download_all(self, job_id: str, folder: StrPath) -> list[Path]:
        artifacts = self.artifacts(job_id)
        if not artifacts:
            message = f"{job_id} is {self.job(job_id).status}: it has no artifacts."
            raise PotstillError("no_artifacts", message)
        return [self.download(job_id, a.name, Path(folder, Path(a.name).name)) for a in artifacts]

    def deliveries(self, job_id: str) -> list[Delivery]:
        """How telling the job's webhook, and MLflow, has gone."""
        return self._fetch(Page[Delivery], "GET", _job_path(job_id, "deliveries")).data

    def webhook_secret(self, *, rotate: bool = False) -> str:
        """What the project's webhooks are signed with. `rotate` replaces it first."""
        path = "/v1/webhook-secret" + "/rotate" * rotate
        return self._fetch(WebhookSecret, "POST" if rotate else "GET", path).secret

    def workers(self) -> Iterator[Worker]:
        """The live workers. Needs an operator key."""
        return self._pages(Page[Worker], "/v1/workers")

    def _pages(
        self, kind: type[Page[Any]], path: str, filters: Mapping[str, str] | None = None
    ) -> Iterator[Any]:
        params = {"limit": "100", **(filters or {})}
        while True:
            page = self._fetch(kind, "GET", path, params=params)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.data[-1].id

    def _fetch[Model: BaseModel](
        self, kind: type[Model], method: str, path: str, **options: Any
    ) -> Model:
        return self._connection.parsed(kind, self._connection.request(method, path, **options))

    def _showing(self, job_id: str, progress: bool | None) -> AbstractContextManager[None]:
        is_watched = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        if not (is_watched if progress is None else progress):
            return nullcontext()
        from potstill.progress import shown

        return shown(lambda: self.job(job_id))


def default_url() -> str | None:
    """`POTSTILL_URL`, or else the embedded service running on this machine."""
    return os.environ.get("POTSTILL_URL") or next(iter(local.running_urls()), None)


def _job_path(*segments: str) -> str:
    return "/v1/jobs/" + "/".join(quote(segment, safe="") for segment in segments)
