"""Stores the changes that GitHub has lately announced. Their ages go by the database's clock."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, select

from bot.model.announcements import Announcement, StoredAnnouncement
from bot.store import clock, prebuilt
from bot.store.tables import announcements

_KEPT_SECONDS = 360
_ADD = announcements.insert().inline().values(stored_at=clock.NOW)
_ABOUT = (
    select(announcements.c.announcement, clock.NOW - announcements.c.stored_at)
    .where(announcements.c.repo_id == bindparam("repo_id"))
    .where(announcements.c.about.in_(bindparam("subjects", expanding=True)))
    .order_by(announcements.c.serial)
)


def add(connection: Connection, told: Sequence[tuple[int, Announcement]]) -> None:
    """Store announcements, each given with its repository's id."""
    if told:
        rows = ({"repo_id": repo_id, "about": one.about, "announcement": one} for repo_id, one in told)
        prebuilt.write(connection, _ADD, *rows)


def about(connection: Connection, repo_id: int, subjects: Sequence[str]) -> list[StoredAnnouncement]:
    """Return the announcements about these subjects, in the order of their arrival."""
    rows = connection.execute(_ABOUT, {"repo_id": repo_id, "subjects": list(subjects)})
    return [StoredAnnouncement(announcement, max(0, age)) for announcement, age in rows]


def prune(connection: Connection) -> None:
    old = select(announcements.c.serial).where(announcements.c.stored_at < clock.NOW - _KEPT_SECONDS)
    connection.execute(
        delete(announcements).where(announcements.c.serial.in_(old.with_for_update(skip_locked=True)))
    )
