"""Metrics read from the database at each scrape, so that every API process gives the same."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from potstill.resources import UNFINISHED, Status
from potstill_models import counters, workers
from potstill_models.backend import Backend
from potstill_models.tables import DeliveryRow, JobRow, now

Series = dict[tuple[str, ...], float]


class ServiceCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        queued = JobRow.status == "queued"
        with self._backend.database.read() as session:
            statuses, devices = (
                _counts(session, JobRow.status),
                _counts(session, JobRow.device, queued),
            )
            pending = _counts(session, DeliveryRow.target, DeliveryRow.status == "pending")
            oldest = session.scalar(select(func.min(JobRow.created_at)).where(queued))
            live, stored = workers.live_queues(session), counters.read(session)

        for name, text, label, values, counts in (
            ("jobs", "Stored jobs.", "status", get_args(Status), statuses),
            ("queue_depth", "Queued jobs.", "device", ("auto", "cpu", "gpu"), devices),
            ("workers", "Live workers.", "queue", ("cpu", "gpu"), live),
            (
                "deliveries_pending",
                "Yet to be delivered.",
                "target",
                ("webhook", "mlflow"),
                pending,
            ),
        ):
            gauge = GaugeMetricFamily(f"potstill_{name}", text, labels=[label])
            for value in values:
                gauge.add_metric([value], counts.get(value, 0))
            yield gauge
        age = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("potstill_queue_age_seconds", "Age of the oldest queued job.", age)
        outcomes: Series = {(status,): 0 for status in get_args(Status) if status not in UNFINISHED}
        stored[counters.JOBS_ENDED] = outcomes | stored[counters.JOBS_ENDED]
        for family, name, text, labels in (
            (_counter, counters.JOBS_ENDED, "Jobs that have ended.", ["outcome"]),
            (_counter, counters.REQUESTS, "HTTP requests.", ["method", "route", "status"]),
            (_histogram, counters.STAGE_SECONDS, "Stages of the jobs that succeeded.", ["stage"]),
            (_histogram, counters.REQUEST_SECONDS, "With any waiting.", ["method", "route"]),
        ):
            yield family(name, text, labels, stored[name])


def _counts(session: Session, column: Any, *only: Any) -> dict[str, int]:
    rows = session.execute(select(column, func.count()).where(*only).group_by(column))
    return {value: count for value, count in rows}  # noqa: C416


def _counter(name: str, text: str, labels: list[str], series: Series) -> Metric:
    family = CounterMetricFamily(name, text, labels=labels)
    for values, count in sorted(series.items()):
        family.add_metric(values, count)
    return family


def _histogram(name: str, text: str, labels: list[str], series: Series) -> Metric:
    family, edges = HistogramMetricFamily(name, text, labels=labels), counters.BUCKETS[name]
    for values in sorted({key[:-1] for key in series}):
        totals = accumulate(series.get((*values, str(edge)), 0) for edge in edges)
        buckets = list(zip(map(floatToGoString, edges), totals, strict=True))
        family.add_metric(values, buckets, series[*values, counters.SUM])
    return family
