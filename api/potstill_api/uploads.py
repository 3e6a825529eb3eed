"""Streams a request body into the store: nothing is spooled, whatever its size."""

import hashlib
import re
from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from potstill.resources import StoredFile
from potstill_models import files
from potstill_models.backend import Backend
from potstill_models.errors import Invalid
from potstill_models.store import file_key
from potstill_models.tables import FileRow, new_id


async def receive(
    backend: Backend, project_id: str, request: Request, name: str | None
) -> StoredFile:
    kind, options = parse_options_header(request.headers.get("Content-Type"))
    form = _Form(options.get(b"boundary", b"")) if kind == b"multipart/form-data" else None
    if not (name or form):
        raise Invalid("missing_filename", "Name the file: /v1/files?filename=NAME.", "filename")
    room = await run_in_threadpool(files.room, backend, project_id)
    if not form:
        room.refuse_over(int(request.headers.get("Content-Length", 0)))
    row = FileRow(id=new_id("file"), project_id=project_id, bytes=0)
    digest = hashlib.sha256()
    failure: Exception | None = None

    async def measured() -> AsyncIterator[bytes]:
        nonlocal failure
        try:
            async for chunk in form.content(request.stream()) if form else request.stream():
                digest.update(chunk)
                row.bytes += len(chunk)
                room.refuse_over(row.bytes)
                yield chunk
            if not row.bytes:
                raise Invalid(
                    "empty_file", "The file is empty. With curl, use --data-binary @FILE."
                )
        except Exception as error:
            failure = error
            raise

    try:
        await backend.store.put_stream(file_key(project_id, row.id), measured())
    except Exception as error:
        # The store wraps what the stream raised, which would turn a refusal into an outage.
        raise failure or error from None
    row.filename = _display_name(name or (form.filename if form else ""))
    row.sha256 = digest.hexdigest()
    return await run_in_threadpool(files.record, backend, row)


def _display_name(name: str) -> str:
    """Names are only ever shown, never used as paths. Control characters would garble terminals."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "_", re.split(r"[/\\]", name)[-1])[:255] or "upload"


class _Form:
    """The one file of a multipart form. Starlette's parser would write it to disk first."""

    def __init__(self, boundary: bytes) -> None:
        self.filename = ""
        self._boundary = boundary
        self._header = b""
        self._files = 0
        self._in_file = self._ended = False
        self._ready: list[bytes] = []

    async def content(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_value": self._on_header_value,
                    "on_header_end": self._on_header_end,
                    "on_part_data": self._on_data,
                    "on_part_end": lambda: setattr(self, "_in_file", False),
                    "on_end": lambda: setattr(self, "_ended", True),
                },
            )
            async for chunk in body:
                parser.write(chunk)
                if self._files > 1:
                    break
                yield b"".join(self._ready)
                self._ready.clear()
        except FormParserError as error:
            raise Invalid("invalid_form", f"The multipart body is malformed: {error}") from error
        if self._files != 1:
            raise Invalid("invalid_form", "Send exactly one file, as in: curl -F file=@NAME.")
        if not self._ended:
            raise Invalid("invalid_form", "The multipart body ends before its closing boundary.")

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        kind, options = parse_options_header(self._header)
        self._header = b""
        if kind == b"form-data" and b"filename" in options:
            self.filename = options[b"filename"].decode(errors="replace")
            self._files += 1
            self._in_file = True

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._ready.append(data[start:end])
