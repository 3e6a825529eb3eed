"""The object store, and where each kind of object lives in it."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

import obstore
from obstore.exceptions import BaseError as StoreError
from obstore.store import LocalStore, ObjectStore, from_url

from potstill_models.errors import brief
from potstill_models.settings import Settings

__all__ = ["Store", "StoreError", "attempt_prefix", "checkpoint_key", "file_key", "job_prefix"]

# An upload holds about _PART_BYTES × _PARTS_IN_FLIGHT in memory. S3 allows 10,000 parts.
_PART_BYTES = 8 << 20
_PARTS_IN_FLIGHT = 4
READ_BYTES = 1 << 20

_log = logging.getLogger(__name__)


def file_key(project_id: str, file_id: str) -> str:
    return f"{project_id}/files/{file_id}"


def job_prefix(project_id: str, job_id: str) -> str:
    return f"{project_id}/jobs/{job_id}"


def attempt_prefix(project_id: str, job_id: str, attempt: int) -> str:
    return f"{job_prefix(project_id, job_id)}/attempts/{attempt}"


def checkpoint_key(project_id: str, job_id: str) -> str:
    return f"{job_prefix(project_id, job_id)}/checkpoint"


class Store:
    """Raises `FileNotFoundError` for a missing object and `StoreError` for an outage."""

    def __init__(self, settings: Settings) -> None:
        self._store = open_url(settings.storage_url or settings.folder("objects").as_uri())
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None

    async def put_stream(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        await obstore.put_async(
            self._store, key, chunks, chunk_size=_PART_BYTES, max_concurrency=_PARTS_IN_FLIGHT
        )

    async def stream(self, key: str, start: int, end: int) -> AsyncIterator[memoryview]:
        """Open the object now, so that a failure comes before any response has started."""
        if self._folder:
            return _off_the_loop(_chunks(await asyncio.to_thread(self._open, key), start, end))
        result = await obstore.get_async(self._store, key, options={"range": (start, end)})
        return (memoryview(chunk) async for chunk in result.stream(READ_BYTES))

    def put(self, key: str, file: BinaryIO) -> None:
        obstore.put(
            self._store, key, file, chunk_size=_PART_BYTES, max_concurrency=_PARTS_IN_FLIGHT
        )

    def get(self, key: str) -> Iterator[memoryview]:
        if self._folder:
            return _chunks(self._open(key), 0, sys.maxsize)
        return map(memoryview, obstore.get(self._store, key).stream(READ_BYTES))

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            obstore.delete(self._store, key)

    def discard(self, *keys: str, under: str | None = None) -> None:
        """Delete what no row refers to any more. What an outage leaves is collected later."""
        try:
            for key in (*keys, *(self.written(under) if under else ())):
                self.delete(key)
        except StoreError as error:
            _log.warning("Left objects for the collector: %s", brief(error))

    def written(self, prefix: str, before: datetime | None = None) -> Iterator[str]:
        """The keys under `prefix`."""
        for batch in obstore.list(self._store, prefix):
            yield from (o["path"] for o in batch if not before or o["last_modified"] < before)

    def drop_unfinished(self, prefix: str, before: datetime) -> None:
        """Remove what killed writers left in a folder: `NAME#1`, which no listing shows."""
        if self._folder:
            for path in Path(self._folder, prefix).rglob("*#*"):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < before.timestamp():
                        path.unlink()

    def check(self) -> None:
        """Fail unless the store can be listed, which a missing bucket cannot."""
        obstore.list_with_delimiter(self._store, "readiness")

    def _open(self, key: str) -> BinaryIO:
        """obstore would stream the file 8 kB at a time, which is 40 times slower."""
        try:
            return Path(self._folder or "", key).open("rb")
        except FileNotFoundError:
            raise
        except OSError as error:
            raise StoreError(str(error)) from error


def _chunks(file: BinaryIO, start: int, end: int) -> Iterator[memoryview]:
    with file:
        file.seek(start)
        while chunk := file.read(min(READ_BYTES, end - file.tell())):
            yield memoryview(chunk)


async def _off_the_loop(chunks: Iterator[memoryview]) -> AsyncIterator[memoryview]:
    while chunk := await asyncio.to_thread(next, chunks, None):
        yield chunk


def open_url(url: str) -> ObjectStore:
    if "://" not in url:
        url = Path(url).expanduser().resolve().as_uri()
    if url.startswith("file://"):
        return LocalStore.from_url(url, mkdir=True)
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
    return from_url(
        url,
        client_options={
            # The timeout covers a whole body, so it must fit the largest download.
            "timeout": timedelta(hours=6),
            "read_timeout": timedelta(seconds=60),
            "connect_timeout": timedelta(seconds=3),
            "allow_http": endpoint.startswith("http://"),
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
    )
