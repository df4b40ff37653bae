"""Stored webhooks."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from bot.model.deliveries import Delivery
from bot.store.database import insert
from bot.store.tables import deliveries

_COLUMNS = [deliveries.c[field.name] for field in fields(Delivery)]


def add(connection: Connection, batch: Sequence[Delivery]) -> list[Delivery]:
    """Store those that are new, and return them."""
    unique = {delivery.id: delivery for delivery in reversed(batch)}
    statement = insert(connection, deliveries).on_conflict_do_nothing().returning(deliveries.c.id)
    rows = [vars(delivery) for delivery in batch if unique[delivery.id] is delivery]
    return [unique[id] for id in connection.scalars(statement, rows)]


def _where(
    connection: Connection, *conditions: ColumnElement[Any], limit: int | None = None
) -> list[Delivery]:
    query = select(*_COLUMNS).where(*conditions).order_by(deliveries.c.serial.desc()).limit(limit)
    return [Delivery(*row) for row in connection.execute(query)]


def newest(connection: Connection, limit: int) -> list[Delivery]:
    return _where(connection, limit=limit)


def about_commit(connection: Connection, repo_id: int, commit: str) -> list[Delivery]:
    """Those that name a commit as a pull request's head, or press a re-run button on it."""
    telling = deliveries.c.pull.is_not(None) | (deliveries.c.action == "rerequested")
    about = (deliveries.c.repo_id == repo_id, deliveries.c.commit == commit)
    return _where(connection, *about, telling, deliveries.c.event != "merge_group")


def last_merge_group(connection: Connection, repo_id: int, pull: int) -> Delivery | None:
    """The newest request for checks whose group still stands, in whatever order the deliveries came."""
    of_pull = (deliveries.c.repo_id == repo_id, deliveries.c.pull == pull)
    told = _where(connection, *of_pull, deliveries.c.event == "merge_group", limit=50)
    ended = {one.commit for one in told if one.action == "destroyed"}
    asked = [one for one in told if one.action == "checks_requested" and one.commit not in ended]
    return max(asked, key=lambda one: one.received_at, default=None)


def stored(connection: Connection, ids: Collection[str]) -> set[str]:
    return set(connection.scalars(select(deliveries.c.id).where(deliveries.c.id.in_(ids))))


def received_at(connection: Connection, id: str) -> datetime | None:
    at: datetime | None = connection.scalar(select(deliveries.c.received_at).where(deliveries.c.id == id))
    return at
