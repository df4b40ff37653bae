"""Trying failing work again, at an operator's wish."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.store import audit, queue


def retry(
    connection: Connection, key: queue.Key, *, actor: str, now: datetime, actor_id: int | None = None
) -> bool:
    """False if that work is not failing."""
    if retried := queue.retry(connection, key):
        repo_id, pull = key.repo_id or None, key.pull or None
        entry = AuditEntry(now, "retry", actor, repo_id, pull, subject=key.kind, actor_id=actor_id)
        audit.add(connection, entry)
    return retried
