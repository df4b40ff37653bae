"""Live runs, counted for the metrics."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from bot.store.schedule_tables import bookings
from bot.store.tables import runs


@dataclass(frozen=True)
class LiveRuns:
    pool: str | None
    """None for runs that the scheduler has not placed."""
    state: str
    runs: int
    chips: int
    oldest: datetime


def live(connection: Connection) -> list[LiveRuns]:
    groups = (bookings.c.pool, runs.c.state)
    sums = (func.count(), func.coalesce(func.sum(bookings.c.chips), 0), func.min(runs.c.created_at))
    query = select(*groups, *sums).select_from(runs).outerjoin(bookings, bookings.c.run_id == runs.c.id)
    rows = connection.execute(query.where(runs.c.state.in_(["queued", "running"])).group_by(*groups))
    return [LiveRuns(*row) for row in rows]
