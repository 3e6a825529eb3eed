"""Uploads and downloads, each checked against its SHA-256."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from potstill.connection import Connection
from potstill.errors import ApiError, ChecksumMismatch
from potstill.resources import Page, StoredFile

_CHUNK_BYTES = 1 << 20


def known(connection: Connection, source: Path) -> StoredFile | None:
    """The project's copy of this file. Its name counts too, since that can decide its format."""

    def named(**filters: object) -> list[StoredFile]:
        listed = connection.request("GET", "/v1/files", params={**filters, "limit": 1000})
        return [
            f for f in connection.parsed(Page[StoredFile], listed).data if f.filename == source.name
        ]

    if not named(bytes=source.stat().st_size):  # Which spares a new file a pass to hash it.
        return None
    digest = _sha256(source).hexdigest()
    return next((file for file in named(sha256=digest) if file.sha256 == digest), None)


def upload(connection: Connection, source: Path) -> StoredFile:
    def send() -> StoredFile:
        digest = hashlib.sha256()

        def chunks() -> Iterator[bytes]:
            with source.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    yield chunk

        response = connection.http.post(
            "/v1/files",
            params={"filename": source.name},
            content=chunks(),
            headers={"Content-Length": str(source.stat().st_size)},
        )
        stored = connection.parsed(StoredFile, response.content)
        if stored.sha256 != digest.hexdigest():
            connection.request("DELETE", f"/v1/files/{stored.id}")
            raise _damaged(source.name)
        return stored

    return connection.retrying(send)


def download(connection: Connection, url: str, target: Path) -> Path:
    """What arrives is kept beside `target` until it is whole, so a later call carries on."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(
        f".{target.name}.{hashlib.sha256(url.encode()).hexdigest()[:12]}.part"
    )

    def held() -> int:
        return partial.stat().st_size if partial.exists() else 0

    def fetch() -> bool:
        # A byte that is held already is asked for again, so that the range is never empty.
        start = max(0, held() - 1)
        with connection.http.stream(
            "GET", url, headers={"Range": f"bytes={start}-"} if start else {}
        ) as response:
            with partial.open("ab") as file:
                file.truncate(start if response.status_code == 206 else 0)
                digest = _sha256(partial)
                for chunk in response.iter_bytes():
                    digest.update(chunk)
                    file.write(chunk)
            return digest.hexdigest() in response.headers.get("ETag", "")

    # A part that was left here may itself be at fault, so that earns a second try from nothing.
    for _ in range(2 if held() else 1):
        try:
            if connection.retrying(fetch, held):
                return partial.replace(target)
        except ApiError as error:
            if error.status != 416:
                raise
        partial.unlink()
    raise _damaged(target.name)


def _sha256(path: Path) -> hashlib._Hash:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256")


def _damaged(name: str) -> ChecksumMismatch:
    return ChecksumMismatch("checksum_mismatch", f"{name} arrived damaged. Try again.")
