"""Metrics read from the database at each scrape, so that every API process gives the same."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from potstill.resources import Status
from potstill_models import workers
from potstill_models.backend import Backend
from potstill_models.tables import JobRow, now


class ServiceCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._backend.database.read() as session:
            by_status = select(JobRow.status, func.count()).group_by(JobRow.status)
            counts = {status: count for status, count in session.execute(by_status)}  # noqa: C416
            oldest = session.scalar(
                select(func.min(JobRow.created_at)).where(JobRow.status == "queued")
            )
            live = workers.live_queues(session)

        jobs = GaugeMetricFamily("potstill_jobs", "Stored jobs, by status.", labels=["status"])
        for status in get_args(Status):
            jobs.add_metric([status], counts.get(status, 0))
        yield jobs
        yield GaugeMetricFamily(
            "potstill_queue_age_seconds",
            "Age of the oldest queued job.",
            (now() - oldest).total_seconds() if oldest else 0,
        )
        alive = GaugeMetricFamily("potstill_workers", "Live workers, by queue.", labels=["queue"])
        for queue in ("cpu", "gpu"):
            alive.add_metric([queue], live[queue])
        yield alive
