"""Keeps what a teacher gave for a shard of rows, so that later jobs need not ask it again."""

import hashlib
import json
from collections.abc import Callable

from xxhash import xxh3_64_digest

from potstill import protocol
from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.teachers import Teacher

# Raise this whenever the same teacher and rows would get different soft labels.
_SHARD_FORMAT = 1
_CHECKSUM_BYTES = 8
# The worker keeps the labels of each teacher's content apart, so an upload's id does not count.
_NOT_DECISIVE = {"file", "uri", "job", "revision"}


class Shards:
    """Shards are named by their rows' content, so a label cannot be paired with another row."""

    def __init__(self, job: Job, teacher: Teacher, *decisive: object) -> None:
        """`decisive` is all else that the answers depend on."""
        self._job = job
        self._folder = job.subfolder(protocol.SHARDS)
        options = job.teacher.model_dump(mode="json", exclude={*_NOT_DECISIVE, "ensemble"})
        if len(members := job.spec.teachers()) > 1:
            options["ensemble"] = [m.model_dump(exclude=_NOT_DECISIVE) for m in members.values()]
        described = teacher.input.model_dump(mode="json")
        recipe = [_SHARD_FORMAT, options, teacher.commit, described, *decisive]
        self._recipe = json.dumps(recipe, sort_keys=True).encode()
        self.rows = 0
        self.cached_rows = 0

    def get(self, role: str, keys: Array, make: Callable[[], bytes]) -> bytes:
        """The content for the rows of data set `role` that have these `keys`."""
        self.rows += len(keys)
        if not self._job.spec.teacher:  # Peers are trained afresh in every job.
            return make()
        digest = hashlib.sha256(self._recipe + keys.tobytes()).hexdigest()
        path = self._folder / digest
        if not path.exists():
            self._job.host.ask(protocol.WantShard(role=role, digest=digest))
        stored = path.read_bytes() if path.exists() else b""
        if xxh3_64_digest(content := stored[_CHECKSUM_BYTES:]) == stored[:_CHECKSUM_BYTES]:
            self.cached_rows += len(keys)
            return content
        with self._job.reading("teacher"):
            content = make()
        path.write_bytes(xxh3_64_digest(content) + content)
        self._job.host.tell(protocol.WroteShard(role=role, digest=digest))
        return content
