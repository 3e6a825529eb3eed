"""Keyset paging, shared by every list."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session


@dataclass(frozen=True)
class Window:
    limit: int
    after: str | int | None = None

    def of[Row](
        self,
        session: Session,
        query: Select[Row],
        key: InstrumentedAttribute[Any],
        *,
        descending: bool = False,
    ) -> tuple[list[Row], bool]:
        """The rows in this window, and whether more follow."""
        if self.after is not None:
            query = query.where(key < self.after if descending else key > self.after)
        query = query.order_by(key.desc() if descending else key).limit(self.limit + 1)
        rows = list(session.scalars(query))
        return rows[: self.limit], len(rows) > self.limit
