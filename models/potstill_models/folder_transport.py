"""Kombu's filesystem transport, made safe for a consumer that reads while a producer writes."""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    do_restore = False  # A message only wakes a worker, so one held at exit is not worth saving.

    # Kombu's own base classes disagree on the signature.
    def _put(self, queue: str, message: Any, **_: Any) -> None:  # type: ignore[override]
        # The stock transport writes in place, and a half-written message kills its consumer.
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}.draft")
        try:
            draft.write_text(dumps(message))
            draft.rename(draft.with_suffix(f".{queue}.msg"))
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: Any = None) -> Any:
        # The stock transport takes a message by moving it through the shared temporary folder.
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                payload = path.read_text()
                path.unlink()
                return loads(payload)
            except FileNotFoundError, ValueError:
                continue  # Another worker took it, or a power cut emptied it.
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: Any = None, **_: Any) -> None:
        # Celery looks for a request to stop only between two of these, and asks for 2 s each.
        super().drain_events(connection, timeout=0.1)  # type: ignore[no-untyped-call]
