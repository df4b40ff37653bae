"""Stores how far each of a repository's schedules has got."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection, delete, select, update

from bot.store import statements
from bot.store.tables import schedule_marks


def marks(connection: Connection, repo_id: int) -> dict[str, datetime]:
    """Return, for each schedule, the time up to which its slots have been dealt with."""
    query = select(schedule_marks).where(schedule_marks.c.repo_id == repo_id)
    return {row.id: row.at for row in connection.execute(query)}


def set_marks(connection: Connection, repo_id: int, wanted: Mapping[str, datetime]) -> None:
    """Replace all of the repository's marks."""
    connection.execute(delete(schedule_marks).where(schedule_marks.c.repo_id == repo_id))
    rows = [{"repo_id": repo_id, "id": id, "at": at} for id, at in wanted.items()]
    statements.add_new(connection, schedule_marks, rows)


def skip_to(connection: Connection, at: datetime) -> None:
    """Treat every slot up to this time as dealt with, in all repositories."""
    connection.execute(update(schedule_marks).values(at=at))
