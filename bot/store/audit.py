"""Stores the audit trail. An entry is added in the transaction of what it records, and never changed."""

from collections.abc import Collection
from dataclasses import fields
from datetime import datetime

from sqlalchemy import Connection, select

from bot.model.controls import AuditEntry
from bot.model.records import Grant
from bot.store.database import insert
from bot.store.tables import audit, grants

MAX_TEXT = 4000
_ENTRY = select(*(audit.c[field.name] for field in fields(AuditEntry)))
_SOURCES = {
    "trust": "the author is trusted",
    "rebase": "carried over a clean rebase",
    "kept": "kept across the author's push",
}


def storable(text: str, limit: int = MAX_TEXT) -> str:
    """Make a text safe to store.

    PostgreSQL takes no NUL, and neither database takes a git path's stray bytes.
    """
    return text[:limit].replace("\0", "\ufffd").encode(errors="replace").decode()


def add(connection: Connection, entry: AuditEntry, once: str | None = None) -> bool:
    """Add an entry.

    Of those with the same `once`, only the first is kept, so a repeated step is recorded once.
    """
    values = {name: storable(one) if isinstance(one, str) else one for name, one in vars(entry).items()}
    del values["serial"]
    new = insert(connection, audit).values(**values, once=once and storable(once)).on_conflict_do_nothing()
    return connection.scalar(new.returning(audit.c.serial)) is not None


def granted(connection: Connection, repo_id: int, pull: int, given: Collection[Grant]) -> None:
    for grant in given:
        action = "override" if grant.kind == "override" else "grant"
        subject, detail = f"{grant.kind} {grant.subject}".strip(), grant.reason or _SOURCES.get(grant.source)
        login, id = grant.account.login, grant.account.id
        entry = AuditEntry(grant.at, action, login, repo_id, pull, grant.commit, subject, detail or "", id)
        add(connection, entry, f"grant:{repo_id}:{pull}:{grant.id}")


def revoked(connection: Connection, repo_id: int, pull: int, ids: Collection[str], now: datetime) -> None:
    if not ids:
        return
    query = select(grants).where(grants.c.repo_id == repo_id, grants.c.pull == pull, grants.c.id.in_(ids))
    for row in connection.execute(query.order_by(grants.c.serial)).all():
        subject = f"{row.kind} {row.subject}".strip()
        entry = AuditEntry(now, "revoke", "", repo_id, pull, row.commit, subject, f"given by {row.login}")
        add(connection, entry, f"revoke:{repo_id}:{pull}:{row.id}")


def page(
    connection: Connection,
    limit: int = 50,
    before: int | None = None,
    *,
    repo_ids: Collection[int] | None = None,
    pull: int | None = None,
    actions: Collection[str] = (),
) -> list[AuditEntry]:
    """Return a page of entries, newest first. For the next page, give the last entry's serial as `before`."""
    query = _ENTRY.order_by(audit.c.serial.desc()).limit(limit)
    if before is not None:
        query = query.where(audit.c.serial < before)
    if repo_ids is not None:
        query = query.where(audit.c.repo_id.in_(repo_ids))
    if pull is not None:
        query = query.where(audit.c.pull == pull)
    if actions:
        query = query.where(audit.c.action.in_(actions))
    return [AuditEntry(*row) for row in connection.execute(query)]
