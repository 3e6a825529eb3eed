"""The API under load: status polls, listings and waiting clients, with 100,000 jobs stored."""

import asyncio
import random
import time
from pathlib import Path
from statistics import median

import psutil
import uvloop
from sqlalchemy import insert, select

from benchmarks import contest, harness
from potstill_models.backend import Backend
from potstill_models.settings import Settings
from potstill_models.tables import JobRow, new_id

_JOBS, _CLIENTS, _WAITERS, _SECONDS = 100_000, 200, 1000, 5


def main() -> None:
    harness.parser(__doc__).parse_args()
    with contest.scratch() as folder, harness.service(POTSTILL_DATA_DIR=folder) as service:
        backend, server = (
            Backend(Settings.model_construct(data_dir=Path(folder))),
            psutil.Process(service.pid),
        )

        def rate(paths: list[str], clients: int = _CLIENTS, seconds: float = _SECONDS) -> float:
            return uvloop.run(_load(service, paths, clients, seconds))

        def listing() -> float:
            return 1000 / median(rate(["/v1/jobs?limit=20"], 1, 0.5) for _ in range(5))

        _copies(backend, 99, ended=True)
        few = listing()
        running = _copies(backend, _WAITERS, ended=False)
        ended = _copies(backend, _JOBS - _WAITERS - 100, ended=True)
        many = listing()
        paths = [["/healthz"], *([f"/v1/jobs/{each}" for each in ids] for ids in (running, ended))]
        health, *polls = map(
            median, zip(*([rate(each) for each in paths] for _ in range(3)), strict=True)
        )
        before = _held(server)
        waiting = uvloop.run(_while_waiting(service, running, lambda: _held(server)))
    rows = [
        ["`/healthz`, requests a second", f"{health:,.0f}"],
        *(
            [f"Polls of {kind} jobs", f"{x:,.0f}, {x / health:.2f}×"]
            for kind, x in zip(("running", "finished"), polls, strict=True)
        ),
        ["Listing, with 100 jobs and with 100,000", f"{few:.1f} ms, {many:.1f} ms"],
        [
            f"Threads and database files, before and with {_WAITERS:,} waiting",
            f"{before}, {waiting}",
        ],
    ]
    harness.print_table([f"{_CLIENTS} clients", "Potstill"], rows)


def _copies(backend: Backend, count: int, *, ended: bool) -> list[str]:
    """Of the job that the service has run, with its real report."""
    with backend.database.write() as session:
        first = session.execute(select(JobRow.__table__).order_by(JobRow.id).limit(1)).one()
        running = {"status": "running", "report": None, "due": 1e12, "finished_at": None}
        like = first._asdict() | {"idempotency_key": None} | ({} if ended else running)
        ids = [new_id("job") for _ in range(count)]
        for start in range(0, count, 1000):
            session.execute(
                insert(JobRow), [like | {"id": each} for each in ids[start : start + 1000]]
            )
    return ids


def _held(server: psutil.Process) -> tuple[int, int]:
    return server.num_threads(), sum(file.path.endswith(".db") for file in server.open_files())


async def _connect(service: harness.Service):
    """A bare client, so that the server has most of the two cores. Any error ends the run."""
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", int(service.client.url.rpartition(":")[2])
    )

    async def get(path: str) -> None:
        lines = f"GET {path} HTTP/1.1", "Host: a", f"Authorization: Bearer {service.key}", "", ""
        writer.write("\r\n".join(lines).encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))

    return get, writer


async def _load(service: harness.Service, paths: list[str], clients: int, seconds: float) -> float:
    async def client() -> int:
        (get, writer), count = await _connect(service), 0
        while time.perf_counter() < started + seconds:
            await get(random.choice(paths))
            count += 1
        writer.close()
        return count

    started = time.perf_counter()
    counts = await asyncio.gather(*(client() for _ in range(clients)))
    return sum(counts) / (time.perf_counter() - started)


async def _while_waiting(service: harness.Service, ids: list[str], look):
    connections = [await _connect(service) for _ in ids]
    waits = asyncio.gather(
        *(get(f"/v1/jobs/{each}?wait=4") for (get, _), each in zip(connections, ids, strict=True))
    )
    await asyncio.sleep(3)
    seen = look()
    await waits
    for _, writer in connections:
        writer.close()
    return seen


if __name__ == "__main__":
    main()
