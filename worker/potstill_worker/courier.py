"""Moves one attempt's files between the object store and its scratch folder."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from potstill import protocol
from potstill_models.leases import Lease
from potstill_models.store import StoreError, attempt_prefix, checkpoint_key, job_prefix
from potstill_models.tables import ArtifactRow
from potstill_worker import scratch

_log = logging.getLogger(__name__)


class Courier:
    def __init__(self, lease: Lease, folder: Path, check_wanted: Callable[[], None]) -> None:
        self._lease = lease
        self._folder = folder
        self._check_wanted = check_wanted
        self._store = lease.backend.store
        self._checkpoint = checkpoint_key(lease.project_id, lease.job_id)
        self._attempt = attempt_prefix(lease.project_id, lease.job_id, lease.attempt)

    def fetch_inputs(self) -> None:
        for name in (protocol.INPUTS, protocol.OUTPUTS, protocol.SHARDS):
            (self._folder / name).mkdir()
        for row in self._lease.inputs:
            self._fetch(row.object_key, protocol.INPUTS, row.role)
        if self._lease.attempt > 1:
            with suppress(FileNotFoundError):
                self._fetch(self._checkpoint, protocol.CHECKPOINT)

    def fetch_shard(self, shard: protocol.Shard) -> None:
        with suppress(FileNotFoundError):
            self._fetch(self._shard_key(shard), protocol.SHARDS, shard.digest)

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
                file.seek(0)
                self._store.put(row.object_key, file)
            rows.append(row)
        return rows

    def drop_checkpoint(self) -> None:
        with self._best_effort():
            self._store.delete(self._checkpoint)

    def drop_attempt(self) -> None:
        with self._best_effort():
            self._store.delete_under(self._attempt)

    def drop_job(self) -> None:
        with self._best_effort():
            self._store.delete_under(job_prefix(self._lease.project_id, self._lease.job_id))

    def _shard_key(self, shard: protocol.Shard) -> str:
        if shard.role not in self._lease.label_prefixes:
            raise ValueError(f"this job has no {shard.role}")
        return f"{self._lease.label_prefixes[shard.role]}/{shard.digest}"

    def _fetch(self, key: str, *parts: str) -> None:
        chunks = self._store.get(key)
        with scratch.create_in(self._folder, *parts) as file:
            for chunk in chunks:
                self._check_wanted()
                file.write(chunk)

    def _put(self, key: str, *parts: str) -> None:
        self._check_wanted()
        with scratch.read_from(self._folder, *parts) as file:
            self._store.put(key, file)

    @contextmanager
    def _best_effort(self) -> Iterator[None]:
        """For what only saves time or space: not worth an attempt."""
        try:
            yield
        except StoreError as error:
            _log.warning("The store failed during %s: %s", self._lease.job_id, error)
