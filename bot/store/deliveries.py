"""Stores webhook deliveries, and how far the search for missed ones has got."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Select, bindparam, func, select

from bot.model.deliveries import Delivery, Mark
from bot.store import prebuilt, statements
from bot.store.statements import placeholder
from bot.store.tables import MERGE_GROUP, catch_up, deliveries

_COLUMNS = [deliveries.c[field.name] for field in fields(Delivery) if field.name in deliveries.c]
_VALUES = itemgetter(*(column.name for column in _COLUMNS))
_ROWS_A_STATEMENT = 64
_STORED = select(deliveries.c.id).where(deliveries.c.id.in_(bindparam("ids", expanding=True)))
_RECEIVED_AT = select(deliveries.c.received_at).where(deliveries.c.id == bindparam("id"))
_NEWEST = select(*_COLUMNS).order_by(deliveries.c.serial.desc())
_OF_REPO = _NEWEST.where(deliveries.c.repo_id == bindparam("repo_id"))
_ABOUT_COMMIT = _OF_REPO.where(
    deliveries.c.commit == bindparam("commit"),
    deliveries.c.pull.is_not(None) | (deliveries.c.action == "rerequested"),
    deliveries.c.event != "merge_group",
)
_MERGE_GROUPS = _OF_REPO.where(deliveries.c.pull == bindparam("pull"), MERGE_GROUP).limit(50)
_LAST_HEAD = _OF_REPO.where(
    deliveries.c.pull == bindparam("pull"), deliveries.c.event == "pull_request"
).limit(1)
_LAST_SERIAL = select(func.coalesce(func.max(deliveries.c.serial), 0))
_OF_CHECKS = _OF_REPO.where(
    deliveries.c.commit == bindparam("commit"),
    deliveries.c.pull.is_(None),
    deliveries.c.serial > bindparam("after"),
)


@cache
def _insertion(dialect: str, mark: str, count: int) -> str:
    # To be able to undo this statement alone, SQLite would first copy each page that it changes to a file.
    verb = "INSERT OR ROLLBACK" if dialect == "sqlite" else "INSERT"
    names = ", ".join(f'"{column.name}"' for column in _COLUMNS)
    rows = ", ".join([f"({', '.join([mark] * len(_COLUMNS))})"] * count)
    return f"{verb} INTO {deliveries.name} ({names}) VALUES {rows} ON CONFLICT DO NOTHING"


def add(connection: Connection, batch: Sequence[Delivery]) -> list[Delivery]:
    """Store the deliveries that are new, and return them.

    This uses plain SQL with many rows in each statement, since every webhook waits for it.
    """
    unique, new = list({one.id: one for one in reversed(batch)}.values())[::-1], list[Delivery]()
    for start in range(0, len(unique), _ROWS_A_STATEMENT):
        part = unique[start : start + _ROWS_A_STATEMENT]
        rows = (vars(one) | {"received_at": one.received_at.timestamp()} for one in part)
        values = tuple(chain.from_iterable(map(_VALUES, rows)))
        statement = _insertion(connection.dialect.name, placeholder(connection), len(part))
        if connection.dialect.name == "postgresql":
            added = set(connection.exec_driver_sql(f"{statement} RETURNING id", values).scalars())
        elif (count := connection.exec_driver_sql(statement, values).rowcount) == len(part):
            added = {one.id for one in part}
        else:
            # SQLite returns rows slowly. It has one writer, so the newest are these.
            added = {one.id for one in newest(connection, count)}
        new += [one for one in part if one.id in added]
    return new


def _found(connection: Connection, query: Select[Any], **values: object) -> list[Delivery]:
    return [Delivery(*row) for row in prebuilt.rows(connection, query, values)]


def newest(connection: Connection, limit: int) -> list[Delivery]:
    return [Delivery(*row) for row in connection.execute(_NEWEST.limit(limit))]


def about_commit(connection: Connection, repo_id: int, commit: str) -> list[Delivery]:
    """Return the deliveries that name a commit as a pull request's head, or press a re-run button on it."""
    return _found(connection, _ABOUT_COMMIT, repo_id=repo_id, commit=commit)


def pushes_since(connection: Connection, repo_id: int, pull: int, since: datetime) -> list[Delivery]:
    """Return the deliveries since a time that announce a push to a pull request."""
    own = deliveries.c
    query = _OF_REPO.where(own.pull == pull, own.action == "synchronize", own.received_at >= since)
    return [Delivery(*row) for row in connection.execute(query, {"repo_id": repo_id})]


def last_serial(connection: Connection) -> int:
    """Return the newest serial. Any delivery with this serial or a lower one had been sent by now."""
    serial: int = prebuilt.scalar(connection, _LAST_SERIAL)
    return serial


def of_checks(connection: Connection, repo_id: int, commit: str, after: int) -> list[Delivery]:
    """Return the deliveries after a serial that name a commit but no pull request."""
    return _found(connection, _OF_CHECKS, repo_id=repo_id, commit=commit, after=after)


def last_head(connection: Connection, repo_id: int, pull: int) -> str | None:
    """Return the head that a pull request's newest delivery named."""
    return next((one.commit for one in _found(connection, _LAST_HEAD, repo_id=repo_id, pull=pull)), None)


def last_merge_group(connection: Connection, repo_id: int, pull: int) -> Delivery | None:
    """Return the newest request for checks whose merge group still exists, whatever the order of arrival."""
    told = _found(connection, _MERGE_GROUPS, repo_id=repo_id, pull=pull)
    ended = {one.commit for one in told if one.action == "destroyed"}
    asked = [one for one in told if one.action == "checks_requested" and one.commit not in ended]
    return max(asked, key=lambda one: one.received_at, default=None)


def stored(connection: Connection, ids: Collection[str]) -> set[str]:
    return set(connection.scalars(_STORED, {"ids": list(ids)}))


def received_at(connection: Connection, id: str) -> datetime | None:
    at: datetime | None = prebuilt.scalar(connection, _RECEIVED_AT, {"id": id})
    return at


def catch_up_mark(connection: Connection) -> Mark | None:
    row = connection.execute(select(*(catch_up.c[field.name] for field in fields(Mark)))).first()
    return Mark(*row) if row else None


def set_catch_up_mark(connection: Connection, new: Mark) -> None:
    statements.put(connection, catch_up, {"id": 1, **vars(new)})
