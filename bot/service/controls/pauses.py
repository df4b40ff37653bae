"""Stores and enforces pauses. Each step reads them afresh, so they bind every replica at once."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, and_, delete, select

from bot.model.controls import EVERY_REPO, AuditEntry, Part, Pause, Pauses, Target
from bot.service.runtime.guards import checked
from bot.store import audit, prebuilt, repos, statements, work_queue
from bot.store.database import Database, insert
from bot.store.tables import known_pools, pauses, work
from bot.text import pauses as text
from bot.text.escape import one_line
from bot.text.pauses import MAX_REASON

_ALL = select(pauses).order_by(pauses.c.since)


def read(connection: Connection) -> Pauses:
    rows = prebuilt.rows(connection, _ALL)
    return Pauses(
        tuple(
            Pause(Target(row.part, row.repo_id, row.pool), row.actor, row.reason, row.since) for row in rows
        )
    )


def stopping(connection: Connection, repo_id: int, *parts: Part) -> Pause | None:
    """Return the pause that stops the repository or one of these parts, if there is one."""
    return read(connection).stopping(repo_id, *parts)


def _row(target: Target) -> ColumnElement[bool]:
    return and_(*(pauses.c[name] == value for name, value in vars(target).items()))


def _wake_affected_work(connection: Connection, target: Target) -> None:
    """Wake the run loop and the landings, so that they show or clear the pause's reason."""
    if target.part in ("repo", "pool"):
        work_queue.make_due(connection, work_queue.Key("runs"))
    if target.part != "pool":
        for id in [target.repo_id] if target.repo_id else sorted(one.id for one in repos.active(connection)):
            work_queue.make_due(connection, work_queue.Key("land", id))


def _wake_put_off(connection: Connection, repo_id: int) -> None:
    """Make due the work that was put off while the repository was paused."""
    of_repo = work.c.repo_id != 0 if repo_id == EVERY_REPO else work.c.repo_id == repo_id
    keys = (work.c.kind, work.c.repo_id, work.c.pull)
    for row in connection.execute(select(*keys).where(of_repo).order_by(*keys)).all():
        work_queue.make_due(connection, work_queue.Key(*row))


def _entry(action: str, target: Target, actor: str, actor_id: int | None, now: datetime) -> AuditEntry:
    subject = f"pool {target.pool}" if target.pool else target.part
    subject += "" if target.repo_id or target.pool else " (all)"
    return AuditEntry(now, action, actor, target.repo_id or None, subject=subject, actor_id=actor_id)


def put(connection: Connection, pause: Pause, actor_id: int | None = None) -> bool:
    """Pause, or change the reason. False if it was paused for this reason already."""
    target, words = pause.target, {"actor": pause.actor, "reason": pause.reason}
    new = insert(connection, pauses).values(**vars(target), **words, since=pause.since)
    new = new.on_conflict_do_update(
        index_elements=list(pauses.primary_key), set_=words, where=pauses.c.reason != pause.reason
    )
    if connection.scalar(new.returning(pauses.c.part)) is None:
        return False
    entry = _entry("pause", target, pause.actor, actor_id, pause.since)
    audit.add(connection, replace(entry, detail=pause.reason))
    _wake_affected_work(connection, target)
    return True


def lift(
    connection: Connection,
    target: Target,
    actor: str,
    now: datetime,
    reason: str = "",
    actor_id: int | None = None,
) -> bool:
    """Remove a pause, and audit that. Return False if this exact target was not paused."""
    if not connection.execute(delete(pauses).where(_row(target))).rowcount:
        return False
    audit.add(connection, replace(_entry("resume", target, actor, actor_id, now), detail=reason))
    _wake_affected_work(connection, target)
    if target.part == "repo":
        _wake_put_off(connection, target.repo_id)
    return True


def pool_names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(known_pools.c.name)))


def set_pool_names(connection: Connection, names: Collection[str]) -> None:
    connection.execute(delete(known_pools).where(known_pools.c.name.not_in(names)))
    statements.add_new(connection, known_pools, [{"name": name} for name in sorted(names)])


class BadPause(ValueError):
    """A request to pause or resume is invalid. The message says what to change."""


def switch(
    connection: Connection,
    target: Target,
    *,
    paused: bool,
    actor: str,
    now: datetime,
    reason: str = "",
    actor_id: int | None = None,
) -> bool:
    """Pause or resume, and audit it. False if there was nothing to change."""
    if (target.part == "pool" and target.repo_id) or (target.part != "pool" and target.pool):
        raise BadPause("a pause is of a pool or of a repository, not of both")
    if len(reason := " ".join(reason.split())) > MAX_REASON:
        raise BadPause(f"the reason has {len(reason):,} characters, and may have {MAX_REASON}")
    reason = one_line(reason, MAX_REASON)
    if not paused:
        return lift(connection, target, actor, now, reason, actor_id)
    if not reason:
        raise BadPause("give a reason; the pull requests that wait will show it")
    return put(connection, Pause(target, actor, reason, now), actor_id)


class Paused(Exception):
    """Work has stopped at a pause."""

    def __init__(self, pause: Pause) -> None:
        super().__init__(text.plain(pause))
        self.pause = pause


async def stop_if_paused(db: Database, repo_id: int, *parts: Part) -> None:
    if pause := await db.run(stopping, repo_id, *parts):
        raise Paused(pause)


def unless_paused(db: Database, repo_id: int, *parts: Part) -> AbstractContextManager[None]:
    """In this block, a write or a push raises Paused if the repository or one of these parts is paused."""

    def check(connection: Connection, _write: str) -> Paused | None:
        pause = stopping(connection, repo_id, *parts)
        return Paused(pause) if pause else None

    return checked(db, check)
