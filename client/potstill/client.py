"""The HTTP client."""

import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError

from potstill import local, sources
from potstill.errors import ApiError, JobFailed, PotstillError, Unreachable
from potstill.packing import packed
from potstill.resources import Artifact, Event, File, Job, Metric, Page, Problem, Status, Worker
from potstill.sources import StrPath, Teachers
from potstill.spec import Spec
from potstill.validation import with_files

_CHUNK_BYTES = 1 << 20
_RETRY_DELAYS = (0.2, 1, 3, 8)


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
        self._http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx2.Timeout(120, connect=10),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=httpx2.URL(url).host not in local.LOOPBACK,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def distill(
        self,
        teacher: Teachers,
        data: StrPath,
        *,
        eval_data: StrPath | None = None,
        student: StrPath | None = None,
        spec: Mapping[str, Any] | None = None,
        output: StrPath | None = None,
    ) -> Job:
        """Upload, submit and wait. Downloads the artifacts into `output`, if given.

        `teacher` is a file, a folder, a hub name such as `"timm/resnet18.a1_in1k"`, or the id of
        an earlier job. A list of those is an ensemble, and the method `mutual` takes None.
        `student` is a pretrained model to start from, as a folder or a hub name.
        `spec` holds any other fields, such as `{"student": {"hidden": [16]}}`.
        Raises `JobFailed` unless the job succeeds.
        """
        job = self.result(
            self.start(teacher, data, eval_data=eval_data, student=student, spec=spec).id
        )
        if output is not None:
            self.download_all(job.id, output)
        return job

    def start(
        self,
        teacher: Teachers,
        data: StrPath,
        *,
        eval_data: StrPath | None = None,
        student: StrPath | None = None,
        spec: Mapping[str, Any] | None = None,
    ) -> Job:
        """Upload and submit, without waiting."""
        fields, paths = sources.plan(spec or {}, teacher, data, eval_data, student)
        file_ids = {role: self.upload(path).id for role, path in paths.items()}
        return self.submit(with_files(fields, file_ids))

    def upload(self, path: StrPath) -> File:
        """Upload a file. A folder, or an ONNX file with weights beside it, goes as one zip."""
        with packed(Path(path)) as source:

            def send() -> httpx2.Response:
                with source.open("rb") as file:
                    return self._http.post(
                        "/v1/files",
                        params={"filename": source.name},
                        content=iter(lambda: file.read(_CHUNK_BYTES), b""),
                        headers={"Content-Length": str(source.stat().st_size)},
                    )

            return File.model_validate_json(self._retrying(send).content)

    def files(self) -> Iterator[File]:
        return self._pages(Page[File], "/v1/files")

    def delete_file(self, file_id: str) -> None:
        self._request("DELETE", f"/v1/files/{quote(file_id, safe='')}")

    def submit(self, spec: Spec | Mapping[str, Any], *, idempotency_key: str | None = None) -> Job:
        """Queue a job. Submitting twice with one `idempotency_key` makes one job."""
        body = spec.model_dump(mode="json", exclude_none=True) if isinstance(spec, Spec) else spec
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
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

    def result(self, job_id: str) -> Job:
        """Block until the job succeeds. Raises `JobFailed` if it ends otherwise."""
        job = self.wait(job_id)
        if job.error:
            raise JobFailed(job.id, job.error.code, job.error.message, job.error.param)
        if job.status == "cancelled":
            raise JobFailed(job.id, "cancelled", f"{job.id} was cancelled.")
        return job

    def cancel(self, job_id: str) -> Job:
        return self._fetch(Job, "POST", _job_path(job_id, "cancel"))

    def delete_job(self, job_id: str) -> None:
        """Remove the job with its artifacts, stopping it first if it is running."""
        self._request("DELETE", _job_path(job_id))

    def events(self, job_id: str) -> Iterator[Event]:
        return self._pages(Page[Event], _job_path(job_id, "events"))

    def metrics(self, job_id: str) -> Iterator[Metric]:
        return self._pages(Page[Metric], _job_path(job_id, "metrics"))

    def artifacts(self, job_id: str) -> list[Artifact]:
        return self._fetch(Page[Artifact], "GET", _job_path(job_id, "artifacts")).data

    def download(self, job_id: str, name: str, path: StrPath) -> Path:
        """Save one artifact. `path` appears only once the checksum has matched."""
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.part")
        digest = hashlib.sha256()
        url = _job_path(job_id, "artifacts", name)
        try:
            with self._reaching(), self._http.stream("GET", url) as response:
                _raise_for_problem(response)
                with partial.open("wb") as file:
                    for chunk in response.iter_bytes():
                        digest.update(chunk)
                        file.write(chunk)
            if digest.hexdigest() not in response.headers.get("ETag", ""):
                raise PotstillError("checksum_mismatch", f"{name} arrived damaged. Try again.")
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def download_all(self, job_id: str, folder: StrPath) -> list[Path]:
        artifacts = self.artifacts(job_id)
        if not artifacts:
            message = f"{job_id} is {self.job(job_id).status}: it has no artifacts."
            raise PotstillError("no_artifacts", message)
        return [self.download(job_id, a.name, Path(folder, Path(a.name).name)) for a in artifacts]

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
        return kind.model_validate_json(self._request(method, path, **options).content)

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        return self._retrying(lambda: self._http.request(method, path, **options))

    def _retrying(self, send: Callable[[], httpx2.Response]) -> httpx2.Response:
        """Ride out a restart of a service that has answered before; fail at once otherwise."""
        delays = iter(_RETRY_DELAYS if self._has_answered else ())
        while True:
            try:
                with self._reaching():
                    response = send()
                self._has_answered = True
                _raise_for_problem(response)
                return response
            except (ApiError, Unreachable) as error:
                passing = not isinstance(error, ApiError) or error.status in (502, 503, 504)
                delay = next(delays, None)
                if not passing or delay is None:
                    raise
                time.sleep(delay)

    _has_answered = False

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            raise Unreachable("unreachable", f"Cannot reach {self.url}: {error}") from error


def default_url() -> str | None:
    """`POTSTILL_URL`, or else the embedded service running on this machine."""
    return os.environ.get("POTSTILL_URL") or next(iter(local.running_urls()), None)


def _job_path(*segments: str) -> str:
    return "/v1/jobs/" + "/".join(quote(segment, safe="") for segment in segments)


def _raise_for_problem(response: httpx2.Response) -> None:
    if response.is_success:
        return
    try:
        problem = Problem.model_validate_json(response.read())
    except ValidationError:
        message = f"{response.url} answered {response.status_code} {response.reason_phrase}."
        raise ApiError(response.status_code, "http_error", message) from None
    raise ApiError(problem.status, problem.code, problem.detail, problem.param)
