"""Notifications: the jobs' verdicts, what each destination has been told, and what waits to go out."""

import uuid
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, true, update

from bot.model.notices import BranchJobResult, Message, Notice
from bot.model.runs import Run
from bot.service.runs import store as run_store
from bot.store import statements, tables
from bot.store.tables import news, outbox, told, verdicts, verdicts_read

MAX_IN_A_MESSAGE = 5000


def read_up_to(connection: Connection) -> datetime | None:
    found: datetime | None = connection.scalar(select(verdicts_read.c.up_to))
    return found


def set_read_up_to(connection: Connection, at: datetime) -> None:
    statements.put(connection, verdicts_read, {"id": 1, "up_to": at})


def branch_runs_ended_since(connection: Connection, at: datetime) -> list[Run]:
    """List the branch runs that ended since this time, in the order in which they ended."""
    ended = select(tables.runs.c.id).where(
        run_store.is_of_branch(), run_store.NO_PART, tables.runs.c.ended_at >= at
    )
    ids, found = list(connection.scalars(ended.order_by(tables.runs.c.ended_at))), dict[str, Run]()
    for start in range(0, len(ids), 500):
        found |= run_store.by_id(connection, ids[start : start + 500])
    return [found[id] for id in ids if id in found]


def verdict(connection: Connection, topic: str) -> BranchJobResult | None:
    found: BranchJobResult | None = connection.scalar(
        select(verdicts.c.verdict).where(verdicts.c.topic == topic)
    )
    return found


def failing_jobs(connection: Connection) -> list[Notice]:
    query = select(verdicts.c.verdict).where(verdicts.c.failing == true()).order_by(verdicts.c.topic)
    return [one.notice for one in connection.scalars(query)]


def put_verdict(connection: Connection, new: BranchJobResult) -> None:
    values = {"failing": new.notice.failing, "verdict": new}
    statements.put(connection, verdicts, {"topic": new.notice.topic, **values})


def known_to(connection: Connection, destination: str) -> dict[str, Notice]:
    """Read the failures that a destination has been told of, by topic."""
    rows = connection.execute(select(told).where(told.c.destination == destination))
    return {row.topic: row.notice for row in rows}


def forget(connection: Connection, destination: str, topic: str) -> None:
    connection.execute(delete(told).where(told.c.destination == destination, told.c.topic == topic))


def remember(connection: Connection, destination: str, notice: Notice) -> None:
    forget(connection, destination, notice.topic)
    connection.execute(told.insert().values(destination=destination, topic=notice.topic, notice=notice))


def announce(connection: Connection, destination: str, notice: Notice) -> None:
    """Queue a notice for a destination, and update what it has been told."""
    if notice.failing:
        remember(connection, destination, notice)
    else:
        forget(connection, destination, notice.topic)
    connection.execute(news.insert().values(destination=destination, notice=notice))


def unsent(connection: Connection, destination: str) -> Message | None:
    found: Message | None = connection.scalar(
        select(outbox.c.message).where(outbox.c.destination == destination)
    )
    return found


def next_message(connection: Connection, destination: str, now: datetime) -> Message | None:
    """Get the message that is being sent, or else make one from the queued notices."""
    if message := unsent(connection, destination):
        return message
    oldest = select(news).where(news.c.destination == destination).order_by(news.c.serial)
    if not (rows := connection.execute(oldest.limit(MAX_IN_A_MESSAGE)).all()):
        return None
    message = Message(str(uuid.uuid4()), tuple(row.notice for row in rows), now)
    connection.execute(outbox.insert().values(destination=destination, id=message.id, message=message))
    connection.execute(
        delete(news).where(news.c.destination == destination, news.c.serial <= rows[-1].serial)
    )
    return message


def note_failure(connection: Connection, message: Message) -> None:
    connection.execute(update(outbox).where(outbox.c.id == message.id).values(message=message))


def note_sent(connection: Connection, message: Message) -> None:
    connection.execute(delete(outbox).where(outbox.c.id == message.id))


def waiting(connection: Connection, destination: str) -> int:
    """Count the notices that have yet to reach a destination."""
    message = unsent(connection, destination)
    behind = connection.scalar(
        select(func.count()).select_from(news).where(news.c.destination == destination)
    )
    return (behind or 0) + (len(message.notices) if message else 0)
