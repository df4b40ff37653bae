"""Stores copies of long timelines. They only save calls to GitHub, so losing one loses nothing."""

import zlib
from dataclasses import dataclass
from datetime import datetime

import msgspec
from sqlalchemy import Connection, delete, select

from bot.model.pulls import Event
from bot.store import prebuilt, statements
from bot.store.statements import naming, of_named_pull
from bot.store.tables import TEXT_CHANGED, deliveries, timelines

_FIND = select(timelines).where(of_named_pull(timelines))


@dataclass(frozen=True)
class StoredTimeline:
    read_at: datetime
    last_delivery: int
    events: tuple[Event, ...] = ()
    refusal: str | None = None


@dataclass(frozen=True)
class TextChange:
    """An edit, deletion or dismissal of a comment or a review, as a webhook announced it."""

    serial: int
    node_id: str
    action: str
    sender: str | None


def _decoded(blob: bytes | None) -> tuple[Event, ...]:
    try:
        return msgspec.json.decode(zlib.decompress(blob), type=tuple[Event, ...]) if blob else ()
    except (msgspec.DecodeError, zlib.error):
        return ()  # Another version wrote it, so the timeline is read again.


def find(connection: Connection, repo_id: int, pull: int) -> StoredTimeline | None:
    row = prebuilt.first(connection, _FIND, naming(repo_id, pull))
    if row is None:
        return None
    return StoredTimeline(row.read_at, row.last_delivery, _decoded(row.events), row.refusal)


def put(connection: Connection, repo_id: int, pull: int, stored: StoredTimeline) -> None:
    events = zlib.compress(msgspec.json.encode(stored.events), 1) if stored.events else None
    statements.put(
        connection, timelines, {"repo_id": repo_id, "pull": pull, **vars(stored), "events": events}
    )


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    connection.execute(delete(timelines).where(of_named_pull(timelines)), naming(repo_id, pull))


def text_changes(
    connection: Connection, repo_id: int, pull: int, after: int, or_since: datetime
) -> list[TextChange]:
    """List a pull request's text changes, newest first.

    A change counts if its delivery's serial is past `after`, or it arrived at `or_since` or later.
    """
    own = deliveries.c
    query = select(own.serial, own.subject, own.action, own.sender).where(
        own.repo_id == repo_id,
        own.pull == pull,
        TEXT_CHANGED,
        own.subject.is_not(None),
        (own.serial > after) | (own.received_at >= or_since),
    )
    changes = [TextChange(*row) for row in connection.execute(query)]
    return sorted(changes, key=lambda change: -change.serial)


def awaits_retry(connection: Connection, repo_id: int, pull: int, bot_login: str) -> bool:
    """Whether the timeline was refused, and someone has edited or deleted a comment since."""
    stored = find(connection, repo_id, pull)
    if stored is None or not stored.refusal:
        return False
    changes = text_changes(connection, repo_id, pull, stored.last_delivery, stored.read_at)
    return any(change.serial > stored.last_delivery and change.sender != bot_login for change in changes)
