"""Stores which servers are alive, and the changes that make their caches stale."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, Double, bindparam, delete, func, select, text

from bot.store import engines, prebuilt
from bot.store.clock import NOW
from bot.store.database import LockOrder, at_commit, insert
from bot.store.tables import changes, replicas

_COUNT = select(func.count()).where(replicas.c.live_until > NOW)
# PostgreSQL's own timeouts miss a client that went silent halfway through sending or reading a statement.
_END_STALLED = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user AND application_name = :name"
    " AND state = 'active' AND wait_event_type = 'Client'"
    " AND state_change < clock_timestamp() - make_interval(secs => :seconds)"
)


@dataclass(frozen=True)
class LiveReplica:
    id: str
    name: str
    """The replica's host and process id."""
    version: str
    started_at: datetime
    seen_at: datetime
    draining: bool


def beat(connection: Connection, id: str, name: str, version: str, seconds: float, draining: bool) -> None:
    """Record that a replica is alive for `seconds` more."""
    heartbeat = {"seen_at": NOW, "live_until": NOW + seconds, "draining": draining}
    new = insert(connection, replicas).values(id=id, name=name, version=version, started_at=NOW, **heartbeat)
    connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=heartbeat))
    dead = select(replicas.c.id).where(replicas.c.live_until < NOW - 3600).with_for_update(skip_locked=True)
    connection.execute(delete(replicas).where(replicas.c.id.in_(dead)))


def leave(connection: Connection, id: str) -> None:
    connection.execute(delete(replicas).where(replicas.c.id == id))


def count(connection: Connection) -> int:
    return connection.execute(_COUNT).scalar_one()


def live(connection: Connection) -> list[LiveReplica]:
    """Return the replicas that are alive, oldest first."""
    rows = connection.execute(select(replicas).where(replicas.c.live_until > NOW).order_by("started_at"))
    return [
        LiveReplica(
            row.id,
            row.name,
            row.version,
            datetime.fromtimestamp(row.started_at, UTC),
            datetime.fromtimestamp(row.seen_at, UTC),
            row.draining,
        )
        for row in rows
    ]


def end_stalled(connection: Connection, seconds: float) -> None:
    """Roll back the transactions that a paused replica has left unfinished, so that its locks are freed."""
    if connection.dialect.name == "postgresql":
        connection.execute(_END_STALLED, {"name": engines.SERVER_NAME, "seconds": seconds})


_KEPT_SECONDS = 3600
_RECENT = select(changes).where(changes.c.at > NOW - bindparam("seconds", type_=Double))


def _write(connection: Connection, subjects: list[str]) -> None:
    new = insert(connection, changes).values(at=NOW)
    rows = [{"subject": subject} for subject in sorted(set(subjects))]
    connection.execute(new.on_conflict_do_update(index_elements=["subject"], set_={"at": NOW}), rows)


def announce_change(connection: Connection, subject: str) -> None:
    at_commit(connection, LockOrder.CHANGES, _write, subject)


def recent_changes(connection: Connection, seconds: float) -> dict[str, float]:
    """Return when each subject last changed."""
    return {row.subject: row.at for row in prebuilt.rows(connection, _RECENT, {"seconds": seconds})}


def prune_changes(connection: Connection) -> None:
    old = (
        select(changes.c.subject).where(changes.c.at < NOW - _KEPT_SECONDS).with_for_update(skip_locked=True)
    )
    connection.execute(delete(changes).where(changes.c.subject.in_(old)))
