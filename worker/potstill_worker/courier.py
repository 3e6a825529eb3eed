"""Moves one attempt's files between the object store or the hub and its scratch folder."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from potstill import hub, protocol
from potstill.errors import InputError
from potstill_models.errors import Invalid, brief, is_disk_full
from potstill_models.leases import Lease
from potstill_models.store import StoreError, attempt_prefix, checkpoint_key, job_prefix
from potstill_models.tables import ArtifactRow, InputRow
from potstill_models.uris import Remote
from potstill_worker import downloads, scratch

# Failing at once would use up the attempts of every queued job within seconds of an outage.
_LEASES_TO_WAIT_FOR_THE_STORE = 10
_COPY_BYTES = 1 << 20

_log = logging.getLogger(__name__)


class Courier:
    def __init__(self, lease: Lease, folder: Path, check_wanted: Callable[[], None]) -> None:
        self._lease = lease
        self._folder = folder
        self._check_wanted = check_wanted
        self._settings = lease.backend.settings
        self._store = lease.backend.store
        self._checkpoint = checkpoint_key(lease.project_id, lease.job_id)
        self._attempt = attempt_prefix(lease.project_id, lease.job_id, lease.attempt)

    def fetch_inputs(self) -> dict[str, protocol.InputFile]:
        for name in (protocol.INPUTS, protocol.OUTPUTS, protocol.SHARDS):
            (self._folder / name).mkdir()
        inputs = {
            row.role: protocol.InputFile(filename=row.filename, sha256=self._fetch_input(row))
            for row in self._lease.inputs
        }
        if self._lease.attempt > 1:
            with suppress(FileNotFoundError):
                self._fetch(self._checkpoint, protocol.CHECKPOINT)
        return inputs

    def fetch_shard(self, shard: protocol.Shard) -> None:
        with suppress(FileNotFoundError):
            self._fetch(self._shard_key(shard), protocol.SHARDS, shard.digest)

    def fetch_model(self, model: protocol.WantModel) -> None:
        """A copy, never a link: through a link a runner could rewrite what other jobs load."""
        name = hub.folder_name(model.hub, model.revision)
        snapshot = downloads.fetch(self._settings, model, self._check_wanted)
        for path in filter(Path.is_file, snapshot.folder.rglob("*")):
            parts = (protocol.MODELS, name, *path.relative_to(snapshot.folder).parts)
            with path.open("rb") as source, scratch.create_in(self._folder, *parts) as file:
                while chunk := source.read(_COPY_BYTES):
                    self._check_wanted()
                    file.write(chunk)
        with scratch.create_in(self._folder, protocol.MODELS, name, hub.COMMIT_FILE) as file:
            file.write(snapshot.commit.encode())

    def store_shard(self, shard: protocol.Shard) -> None:
        with self._best_effort():
            self._put(self._shard_key(shard), protocol.SHARDS, shard.digest)

    def store_checkpoint(self) -> None:
        with self._best_effort():
            self._put(self._checkpoint, protocol.CHECKPOINT)

    def store_artifacts(self, names: Iterable[str]) -> list[ArtifactRow]:
        """Copy the results under this attempt's prefix. They are not published yet."""
        rows = []
        for name in sorted(names):
            row = ArtifactRow(job_id=self._lease.job_id, name=name)
            row.object_key = f"{self._attempt}/{name}"
            with scratch.read_from(self._folder, protocol.OUTPUTS, name) as file:
                row.sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
                row.bytes = file.tell()
            self._patiently(partial(self._put, row.object_key, protocol.OUTPUTS, name))
            rows.append(row)
        return rows

    def drop_checkpoint(self) -> None:
        self._store.discard(self._checkpoint)

    def drop_attempt(self) -> None:
        self._store.discard(under=self._attempt)

    def drop_job(self) -> None:
        self._store.discard(under=job_prefix(self._lease.project_id, self._lease.job_id))

    def _shard_key(self, shard: protocol.Shard) -> str:
        if shard.role not in self._lease.label_prefixes:
            raise ValueError(f"this job has no {shard.role}")
        return f"{self._lease.label_prefixes[shard.role]}/{shard.digest}"

    def _fetch_input(self, row: InputRow) -> str:
        """Returns the SHA-256 of its content."""
        if row.object_key.startswith("s3://"):
            try:
                return self._patiently(partial(self._fetch_uri, row))
            except Invalid as refusal:
                raise InputError(refusal.code, refusal.message, refusal.param) from None
        with suppress(FileNotFoundError):
            if self._fetch(row.object_key, protocol.INPUTS, row.role) == row.sha256:
                return row.sha256
        message = f"The stored copy of {row.filename} is damaged or missing. Upload it again."
        raise InputError("damaged_file", message, row.role)

    def _fetch_uri(self, row: InputRow) -> str:
        """A folder arrives as a zip, as it does from a client."""
        remote = Remote(self._settings, self._lease.project_name, row.role, row.object_key)
        if remote.version != row.sha256:
            raise remote.changed()
        digest = hashlib.sha256()
        with (
            scratch.create_in(self._folder, protocol.INPUTS, row.role) as file,
            ExitStack() as opened,
        ):
            bundle = opened.enter_context(ZipFile(file, "w")) if remote.is_folder else None
            for entry in remote.entries:
                name = ZipInfo(remote.name_of(entry))
                with (
                    bundle.open(name, "w", force_zip64=True)
                    if bundle
                    else nullcontext(file) as target
                ):
                    for chunk in remote.read(entry):
                        self._check_wanted()
                        digest.update(chunk)
                        target.write(chunk)
        return digest.hexdigest()

    def _fetch(self, key: str, *parts: str) -> str:
        """Returns the SHA-256 of what arrived."""

        def copy() -> str:
            chunks, digest = self._store.get(key), hashlib.sha256()
            with scratch.create_in(self._folder, *parts) as file:
                for chunk in chunks:
                    self._check_wanted()
                    digest.update(chunk)
                    file.write(chunk)
            return digest.hexdigest()

        return self._patiently(copy)

    def _put(self, key: str, *parts: str) -> None:
        self._check_wanted()
        with scratch.read_from(self._folder, *parts) as file:
            self._store.put(key, file)

    def _patiently[Result](self, transfer: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + _LEASES_TO_WAIT_FOR_THE_STORE * self._settings.lease_seconds
        while True:
            self._check_wanted()
            try:
                return transfer()
            except StoreError as error:
                if is_disk_full(error) or time.monotonic() > deadline:
                    raise
                _log.warning("%s waits for the store: %s", self._lease.job_id, brief(error))
                time.sleep(1)

    @contextmanager
    def _best_effort(self) -> Iterator[None]:
        """For what only saves time: not worth waiting for."""
        try:
            yield
        except StoreError as error:
            _log.warning("The store failed during %s: %s", self._lease.job_id, brief(error))
