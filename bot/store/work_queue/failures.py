"""Counts the failures of work, parks what keeps failing, and lists or retries it for the operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, and_, func, or_, select, update

from bot.store.clock import NOW
from bot.store.tables import repos, work
from bot.store.work_queue.keys import AWAKE, FREE, THE_ROW, WELL, Key, naming


def failures_in_a_row(connection: Connection, key: Key) -> int:
    """Return how often this work has failed in a row, not counting the attempt that is under way."""
    return connection.scalar(select(work.c.failures).where(THE_ROW), naming(key)) or 0


PARK_AFTER = 10
"""The failures in a row after which work is parked."""
SUSPECT_AFTER = 2
PARK_AFTER_LAPSES = 6
_FIRST_REST_SECONDS = 600
_LONGEST_REST_SECONDS = 86_400
PARKED = or_(work.c.failures >= PARK_AFTER, work.c.lapses >= PARK_AFTER_LAPSES)
# The run loop is healthy while it keeps its lease, though its failures are cleared only after a while.
_FAILING = and_(work.c.failures + work.c.lapses > 0, or_(work.c.kind != "runs", work.c.owner.is_(None), FREE))
# Under way and with no failure behind it, but with a note from `note_stall`.
_STALLED = and_(work.c.failures + work.c.lapses == 0, work.c.error.is_not(None), ~FREE)


@dataclass(frozen=True)
class Stuck:
    """Work that is failing, or stalled if it has no failures. `error` may name private things."""

    key: Key
    failures: int
    error: str
    parked: bool
    since: datetime
    next_try: datetime
    repo: str | None
    cause: str | None


def count_lapse(connection: Connection, key: Key, lapses: int) -> None:
    """Take a row from a worker that died, and record how many of its leases have lapsed.

    Once the row is parked it rests, since each try may kill a replica.
    """
    values: dict[str, Any] = {"failing_since": func.coalesce(work.c.failing_since, NOW)}
    if lapses >= PARK_AFTER_LAPSES:
        rest = min(_FIRST_REST_SECONDS << (lapses - PARK_AFTER_LAPSES), _LONGEST_REST_SECONDS)
        values |= {"leased_until": NOW + rest, "due_at": NOW + rest}
    connection.execute(update(work).where(THE_ROW).values(owner=None, lapses=lapses, **values), naming(key))


def _error(row: Row[Any]) -> str:
    if not row.lapses:
        return row.error or ""
    times = f", {row.lapses} times in a row" if row.lapses > 1 else ""
    return f"the server died during this work{times}: it ran out of memory, crashed or was killed"


def failing(connection: Connection, limit: int | None = None) -> list[Stuck]:
    """List the failing work: the parked first, and then the work with the most failures."""
    query = select(work, repos.c.name, PARKED.label("parked")).where(or_(_FAILING, _STALLED))
    query = query.outerjoin(repos, repos.c.id == work.c.repo_id)
    rows: Sequence[Row[Any]] = connection.execute(
        query.order_by(PARKED.desc(), (work.c.failures + work.c.lapses).desc(), *work.primary_key).limit(
            limit
        )
    ).all()
    return [
        Stuck(
            Key(row.kind, row.repo_id, row.pull),
            row.failures + row.lapses,
            _error(row),
            row.parked,
            datetime.fromtimestamp(row.failing_since or row.due_at, UTC),
            datetime.fromtimestamp(row.due_at if row.owner else max(row.due_at, row.leased_until), UTC),
            row.name,
            row.cause,
        )
        for row in rows
    ]


def retry(connection: Connection, key: Key) -> bool:
    """Make failing work due now, with its count of failures at zero. False if it is not failing."""
    again = update(work).where(THE_ROW, _FAILING).values(**WELL, **AWAKE, generation=work.c.generation + 1)
    return connection.execute(again, naming(key)).rowcount == 1


def backlog(connection: Connection) -> dict[tuple[str, str], int]:
    """Count the rows of each kind that are due now, that failed their last attempt, and that are parked."""
    parked = and_(_FAILING, PARKED)
    counts = {}
    for state, condition in (("due", work.c.due_at <= NOW), ("failing", _FAILING), ("parked", parked)):
        for kind, count in connection.execute(
            select(work.c.kind, func.count()).where(condition).group_by(work.c.kind)
        ):
            counts[kind, state] = count
    return counts
