"""Telling all replicas that something which they may have cached has changed."""

from sqlalchemy import Connection, Double, bindparam, delete, select

from bot.store.clock import NOW
from bot.store.database import LockOrder, at_commit, insert
from bot.store.replica_tables import changes

_KEPT_SECONDS = 3600
_RECENT = select(changes).where(changes.c.at > NOW - bindparam("seconds", type_=Double))


def _write(connection: Connection, subjects: list[str]) -> None:
    new = insert(connection, changes).values(at=NOW)
    rows = [{"subject": subject} for subject in sorted(set(subjects))]
    connection.execute(new.on_conflict_do_update(index_elements=["subject"], set_={"at": NOW}), rows)


def announce(connection: Connection, subject: str) -> None:
    at_commit(connection, LockOrder.CHANGES, _write, subject)


def recent(connection: Connection, seconds: float) -> dict[str, float]:
    """When each subject last changed."""
    return {row.subject: row.at for row in connection.execute(_RECENT, {"seconds": seconds})}


def prune(connection: Connection) -> None:
    old = (
        select(changes.c.subject).where(changes.c.at < NOW - _KEPT_SECONDS).with_for_update(skip_locked=True)
    )
    connection.execute(delete(changes).where(changes.c.subject.in_(old)))
