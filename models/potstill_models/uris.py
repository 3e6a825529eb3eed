"""Teachers and data that stay in the user's own buckets."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import PurePosixPath

import obstore
from obstore.exceptions import PermissionDeniedError, PreconditionError, UnauthenticatedError

from potstill_models import store
from potstill_models.errors import Invalid
from potstill_models.settings import Settings

_MOST_OBJECTS = 100_000
_DENIED = "cannot be read with the service's credentials"


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    etag: str | None


class Remote:
    """What a URI holds now. Every refusal names the field `role`."""

    def __init__(self, settings: Settings, project: str, role: str, uri: str) -> None:
        self._uri, self._param = uri, f"{role}.uri"
        allowed = any(_holds(prefix, uri) for prefix in settings.uri_prefixes.get(project, ()))
        own = settings.storage_url or ""
        # The service's own objects are every project's, so no prefix opens them.
        if not allowed or (own.startswith("s3://") and (_holds(own, uri) or _holds(uri, own))):
            why = "The operator lists the prefixes in POTSTILL_URI_PREFIXES"
            raise self._refusal("uri_not_allowed", f"is not open to this project. {why}")
        bucket, _, self._key = uri.removeprefix("s3://").partition("/")
        self._store = store.open_url(f"s3://{bucket}")
        self.is_folder = uri.endswith("/")
        self.filename = PurePosixPath(uri).name + ".zip" * self.is_folder
        try:
            self.entries = self._list()
        except FileNotFoundError:
            self.entries = []
        except PermissionDeniedError, UnauthenticatedError:
            raise self._refusal("unknown_uri", _DENIED) from None
        if not self.entries:
            raise self._refusal("unknown_uri", "is absent or empty. A folder ends in a slash")
        if sum(entry.size for entry in self.entries) > settings.max_upload_bytes:
            limit = f"{settings.max_upload_bytes:,} bytes (POTSTILL_MAX_UPLOAD_BYTES)"
            raise self._refusal("too_large", f"is over the limit of {limit}")

    @property
    def version(self) -> str:
        """Changes whenever the content does, and stands in for its hash until it is read."""
        listing = [self._uri, *((entry.key, entry.size, entry.etag) for entry in self.entries)]
        return hashlib.sha256(repr(listing).encode()).hexdigest()

    def name_of(self, entry: Entry) -> str:
        return entry.key.removeprefix(self._key)

    def read(self, entry: Entry) -> Iterator[memoryview]:
        try:
            found = obstore.get(
                self._store, entry.key, options={"if_match": entry.etag} if entry.etag else {}
            )
        except FileNotFoundError, PreconditionError:
            raise self.changed() from None
        except PermissionDeniedError:
            raise self._refusal("unknown_uri", _DENIED) from None
        return map(memoryview, found.stream(store.READ_BYTES))

    def changed(self) -> Invalid:
        return self._refusal(
            "uri_changed", "has changed since the job was submitted. Submit it again"
        )

    def _list(self) -> list[Entry]:
        if self.is_folder:
            pages = obstore.list(self._store, self._key or None)
            found = list(islice(chain.from_iterable(pages), _MOST_OBJECTS + 1))
        else:
            found = [obstore.head(self._store, self._key)]
        if len(found) > _MOST_OBJECTS:
            raise self._refusal("too_large", f"holds over {_MOST_OBJECTS:,} objects. Zip them")
        entries = (Entry(each["path"], each["size"], each["e_tag"]) for each in found)
        # Empty objects mark folders and finished writes. Hidden ones are left out, as in an upload.
        shown = (e for e in entries if e.size and "/." not in f"/{self.name_of(e)}")
        return sorted(shown, key=lambda entry: entry.key)

    def _refusal(self, code: str, why: str) -> Invalid:
        return Invalid(code, f"{self._uri} {why}.", self._param)


def _holds(prefix: str, uri: str) -> bool:
    """By whole steps, so that `s3://a/b` does not open `s3://a/bc`."""
    return f"{uri.rstrip('/')}/".startswith(f"{prefix.rstrip('/')}/")
