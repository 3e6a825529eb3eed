"""What the service itself costs: the wait for an idle worker, and memory for large files."""

import os
import random
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import harness
from potstill import Client
from potstill.validation import with_files
from potstill_models.backend import Backend
from potstill_models.settings import Settings
from potstill_models.store import file_key
from potstill_models.tables import ArtifactRow, FileRow

_JOBS = 20
_MAX_WAIT_MS, _MAX_MEMORY_MB = 150, 250


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    gigabytes = parser.parse_args().gigabytes

    with TemporaryDirectory(prefix="potstill-benchmark-") as name:
        folder = Path(name)
        with harness.service(POTSTILL_DATA_DIR=str(folder / "data")) as service:
            waits = _waits_ms(service.client, folder)
            before = _peak_mb(service.pid)
            _round_trip(service.client, folder, round(gigabytes * 1000))
            peak = _peak_mb(service.pid)

    wait = median(waits)
    harness.print_table(
        ["Embedded service", "Potstill", "Required", "Met"],
        [
            [
                f"Submit to `running` on an idle worker, median of {_JOBS}",
                f"{wait:.0f} ms (slowest: {max(waits):.0f} ms)",
                f"≤ {_MAX_WAIT_MS} ms",
                "yes" if wait <= _MAX_WAIT_MS else "no",
            ],
            [
                f"Peak memory of API and worker, over a {gigabytes:g} GB upload and download",
                f"{peak:.0f} MB (before: {before:.0f} MB)",
                f"≤ {_MAX_MEMORY_MB} MB",
                "yes" if peak <= _MAX_MEMORY_MB else "no",
            ],
        ],
    )


def _waits_ms(client: Client, folder: Path) -> list[float]:
    """From just before each request is sent until a worker has claimed the job."""
    teacher, rows, fields = harness.tiny_job(folder)
    files = {"teacher": client.upload(teacher).id, "transfer_set": client.upload(rows).id}
    spec, waits = with_files(fields, files), []
    for _ in range(_JOBS):
        time.sleep(random.uniform(0.3, 0.6))  # Idle again, and out of step with the broker's poll.
        sent = datetime.now(UTC)
        job = client.result(client.submit(spec).id)
        assert job.started_at
        waits.append((job.started_at - sent).total_seconds() * 1000)
    return waits


def _round_trip(client: Client, folder: Path, megabytes: int) -> None:
    """Upload a large file and download it again. The client verifies its checksum."""
    path = folder / "large"
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1_000_000))
    upload = client.upload(path)
    path.unlink()

    # Only artifacts can be downloaded and no quick job makes so large a one, so the uploaded
    # object is listed as an artifact of a finished job.
    job = next(client.jobs(status="succeeded"))
    backend = Backend(Settings.model_construct(data_dir=folder / "data"))
    with backend.database.write() as session:
        key = file_key(session.get_one(FileRow, upload.id).project_id, upload.id)
        size, digest = upload.bytes, upload.sha256
        session.add(
            ArtifactRow(job_id=job.id, name="large", object_key=key, bytes=size, sha256=digest)
        )
    client.download(job.id, "large", path)


def _peak_mb(pid: int) -> float:
    """The kernel's own record of the most that was ever resident, which sampling could miss."""
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    main()
