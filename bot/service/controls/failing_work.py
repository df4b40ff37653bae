"""Retries failing work when an operator asks."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.store import audit, work_queue
from bot.store.work_queue import Stuck


def retry(
    connection: Connection, key: work_queue.Key, *, actor: str, now: datetime, actor_id: int | None = None
) -> bool:
    """Make failing work due now, and audit that. False if it is not failing."""
    if retried := work_queue.retry(connection, key):
        repo_id, pull = key.repo_id or None, key.pull or None
        entry = AuditEntry(now, "retry", actor, repo_id, pull, subject=key.kind, actor_id=actor_id)
        audit.add(connection, entry)
    return retried


class NotFailing(Exception):
    """The work of this name is not failing. The argument is the name."""


def name_of(work: Stuck) -> str:
    """The name by which an operator refers to a piece of work, such as `pull:acme/widgets#7`."""
    key = work.key
    repo = f":{work.repo or key.repo_id}" if key.repo_id else ""
    return key.kind + repo + (f"#{key.pull}" if key.pull else "")


def retry_named(connection: Connection, names: Sequence[str], actor: str, now: datetime) -> list[Stuck]:
    """Retry the named work, or with no names all failing work. Returns what was made due."""
    failing = {name_of(one).lower(): one for one in work_queue.failing(connection) if one.failures}
    if unknown := [name for name in names if name.lower() not in failing]:
        raise NotFailing(unknown[0])
    chosen = {failing[name.lower()] for name in names} if names else failing.values()
    ordered = sorted(chosen, key=lambda one: one.key)
    return [one for one in ordered if retry(connection, one.key, actor=actor, now=now)]
