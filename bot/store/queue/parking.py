"""Work that keeps failing: when it is parked, what operators see of it, and trying it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, and_, func, or_, select, update

from bot.store.clock import NOW
from bot.store.queue.keys import FREE, THE_ROW, Key, naming
from bot.store.tables import repos, work

PARK_AFTER = 10
"""The failures in a row after which work is parked."""
# The run loop holds its row for as long as it is well, so it never ends a pass to clear a failure.
_FAILING = and_(work.c.failures > 0, or_(work.c.kind != "runs", FREE))


@dataclass(frozen=True)
class Stuck:
    """Work whose last pass failed. `error` is for operators: it may name private things."""

    key: Key
    failures: int
    error: str
    parked: bool
    since: datetime
    next_try: datetime
    repo: str | None
    cause: str | None


def failing(connection: Connection, limit: int | None = None) -> list[Stuck]:
    """Those with the most failures first."""
    query = select(work, repos.c.name).outerjoin(repos, repos.c.id == work.c.repo_id).where(_FAILING)
    rows: Sequence[Row[Any]] = connection.execute(
        query.order_by(work.c.failures.desc(), *work.primary_key).limit(limit)
    ).all()
    return [
        Stuck(
            Key(row.kind, row.repo_id, row.pull),
            row.failures,
            row.error or "",
            row.failures >= PARK_AFTER,
            datetime.fromtimestamp(row.failing_since or row.due_at, UTC),
            datetime.fromtimestamp(row.due_at, UTC),
            row.name,
            row.cause,
        )
        for row in rows
    ]


def retry(connection: Connection, key: Key) -> bool:
    """Make failing work due now, with its count of failures at zero. False if it is not failing."""
    afresh = {"failures": 0, "error": None, "failing_since": None, "generation": work.c.generation + 1}
    again = update(work).where(THE_ROW, _FAILING).values(**afresh, due_at=NOW)
    return connection.execute(again, naming(key)).rowcount == 1


def backlog(connection: Connection) -> dict[tuple[str, str], int]:
    """How many rows of each kind are due now, how many failed their last pass, and how many are parked."""
    parked = and_(_FAILING, work.c.failures >= PARK_AFTER)
    counts = {}
    for state, condition in (("due", work.c.due_at <= NOW), ("failing", _FAILING), ("parked", parked)):
        for kind, count in connection.execute(
            select(work.c.kind, func.count()).where(condition).group_by(work.c.kind)
        ):
            counts[kind, state] = count
    return counts
