"""Stored webhooks."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, select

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
    return _where(connection, deliveries.c.repo_id == repo_id, deliveries.c.commit == commit, telling)


def last_merge_group(connection: Connection, repo_id: int, pull: int) -> Delivery | None:
    of_pull = (deliveries.c.repo_id == repo_id, deliveries.c.pull == pull)
    return next(iter(_where(connection, *of_pull, deliveries.c.event == "merge_group", limit=1)), None)


def prune(connection: Connection, before: datetime) -> None:
    connection.execute(delete(deliveries).where(deliveries.c.received_at < before))
