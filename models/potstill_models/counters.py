"""Counters and histograms that live in the database, so that every process shows the same."""

import json
from collections import defaultdict
from math import inf

from sqlalchemy import select
from sqlalchemy.orm import Session

from potstill_models.database import upsert
from potstill_models.tables import CounterRow

JOBS_ENDED = "potstill_jobs_ended"
STAGE_SECONDS = "potstill_stage_seconds"
REQUESTS = "potstill_requests"
REQUEST_SECONDS = "potstill_request_seconds"
BUCKETS = {
    STAGE_SECONDS: (1, 10, 60, 300, 1800, 7200, 43_200, inf),
    REQUEST_SECONDS: (0.005, 0.025, 0.1, 0.5, 2.5, 15, 120, inf),
}
SUM = "sum"


class Tally:
    """What is yet to be added. A histogram has one series for each bucket, and its sum."""

    def __init__(self) -> None:
        self.amounts: defaultdict[tuple[str, tuple[str, ...]], float] = defaultdict(float)

    def count(self, name: str, *labels: str) -> None:
        self.amounts[name, labels] += 1

    def observe(self, name: str, seconds: float, *labels: str) -> None:
        self.count(name, *labels, str(next(edge for edge in BUCKETS[name] if seconds <= edge)))
        self.amounts[name, (*labels, SUM)] += seconds

    def add_to(self, session: Session) -> None:
        # In one order, so that two transactions cannot deadlock.
        rows = [
            {"name": name, "labels": json.dumps(labels), "value": amount}
            for (name, labels), amount in sorted(self.amounts.items())
        ]
        insert = upsert(session, CounterRow)
        added = {"value": CounterRow.value + insert.excluded.value}
        session.execute(
            insert.on_conflict_do_update(index_elements=["name", "labels"], set_=added), rows
        )


def read(session: Session) -> defaultdict[str, dict[tuple[str, ...], float]]:
    found: defaultdict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
    for row in session.scalars(select(CounterRow)):
        found[row.name][tuple(json.loads(row.labels))] = row.value
    return found
