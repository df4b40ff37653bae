"""Stores each run's booking: what it waits for, what it holds of a pool, and what it has cost."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, case, func, select, update

from bot.model.runs import Run
from bot.model.scheduling import Usage, Wait
from bot.service.runs import store as run_store
from bot.store.database import insert
from bot.store.tables import bookings, repos

# A run that starts this soon after it is admitted needs one write to its check, not two.
_USUAL_START_SECONDS = 30


def _put(connection: Connection, run: Run, **values: Any) -> None:
    author = run.request.author
    row = {"run_id": run.request.id, "repo_id": run.repo_id, "author_id": author and author.id, "chips": 0}
    new = insert(connection, bookings).values(row | values)
    connection.execute(new.on_conflict_do_update(index_elements=["run_id"], set_=values))


def prioritise(connection: Connection, run: Run, at: datetime | None) -> None:
    _put(connection, run, prioritised_at=at)


def keep_waiting(
    connection: Connection, run: Run, pool: str, chips: int, wait: Wait, shown_at: datetime | None
) -> None:
    """Store why a run waits. With `shown_at`, also update its check to say so."""
    shown = {"shown": wait, "shown_at": shown_at} if shown_at else {}
    _put(connection, run, pool=pool, chips=chips, wait=wait, **shown)
    if shown:
        run_store.report(connection, run)


def show_wait(connection: Connection, run: Run, wait: Wait | None, shown: Wait | None, report: bool) -> None:
    """Store a wait that is not in our own queue: a parent's for its parts, or a Job's in its cluster."""
    _put(connection, run, wait=wait, shown=shown)
    if report:
        run_store.report(connection, run)


def leave_line(connection: Connection, run: Run) -> None:
    """Clear a run's wait, because another run of the same job has taken its place in the queue."""
    _put(connection, run, wait=None, shown=None)
    run_store.report(connection, run)


def admit(connection: Connection, run: Run, pool: str, chips: int, timeout: float, now: datetime) -> None:
    _put(
        connection,
        run,
        pool=pool,
        chips=chips,
        timeout_seconds=timeout,
        admitted_at=now,
        wait=None,
        shown=None,
    )
    if run.booking.shown:
        run_store.report(connection, run, _USUAL_START_SECONDS)


def release(connection: Connection, run: Run) -> None:
    """Free a run's place without charging it: after a rehearsal, or if it could not begin."""
    _put(connection, run, pool=None, admitted_at=None)


def begin(connection: Connection, run: Run, now: datetime) -> None:
    """Start charging a run, when it first has its machines. A restart does not reset the time."""
    unbegun = (bookings.c.run_id == run.request.id, bookings.c.began_at.is_(None))
    connection.execute(update(bookings).where(*unbegun).values(began_at=now))


def settle(connection: Connection, run: Run, attempts: int, now: datetime) -> float:
    """Charge a run, and return its chip-hours. The timeout caps them, since the bot may have been down."""
    row = connection.execute(select(bookings).where(bookings.c.run_id == run.request.id)).first()
    if row is None or row.began_at is None or row.ended_at:
        return 0
    seconds: float = min(max(0, (now - row.began_at).total_seconds()), row.timeout_seconds * attempts)
    _put(connection, run, ended_at=now, seconds=seconds)
    return seconds * int(row.chips) / 3600


def usage(connection: Connection, since: datetime) -> list[Usage]:
    """Sum up the runs that have ended since then, keeping those with chips apart from those without."""
    own = bookings.c
    groups = (own.pool, own.repo_id, repos.c.name, own.author_id)
    sums = (
        func.sum(own.seconds * own.chips) / 3600,
        func.sum(own.seconds * case((own.chips > 0, own.chips), else_=1)) / 3600,
        func.max(own.admitted_at),
    )
    query = select(*groups, *sums).join_from(bookings, repos, repos.c.id == own.repo_id)
    query = query.where(own.ended_at >= since).group_by(*groups, own.chips > 0)
    rows: Iterable[Sequence[Any]] = connection.execute(query)
    return [Usage(*row) for row in rows]
