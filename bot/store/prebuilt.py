"""Runs the few queries that every reconcile repeats, such as its lease's check, at the driver's speed.

On SQLite, SQLAlchemy's work around such a query costs several times as much as the query itself.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import Connection, Select, exc
from sqlalchemy.dialects import sqlite

Query: TypeAlias = "Select[*tuple[Any, ...]]"
_SQLITE = sqlite.dialect()


class _Compiled:
    """A query's SQL for SQLite, with the conversions that its parameters' and columns' types ask for."""

    def __init__(self, query: Query) -> None:
        compiled = query.compile(dialect=_SQLITE)
        self._sql = compiled.string
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
        self._binds = [
            (name, bind, bind.type.dialect_impl(_SQLITE).bind_processor(_SQLITE)) for name, bind in binds
        ]
        columns = query.selected_columns
        self._readers = [one.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None) for one in columns]
        self._row: Any = namedtuple("_row", columns.keys(), rename=True)  # type: ignore[misc]

    def run(self, driver: sqlite3.Connection, params: Mapping[str, Any]) -> list[Any]:
        values = []
        for name, bind, convert in self._binds:
            value = params[name] if bind.required else bind.value
            values.append(convert(value) if convert else value)
        return [
            self._row._make(read(one) if read else one for read, one in zip(self._readers, row, strict=True))
            for row in driver.execute(self._sql, values).fetchall()
        ]


_compiled = cache(_Compiled)


def rows(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Sequence[Any]:
    """Return all rows of a query. It must be a module's constant, with no list among its parameters."""
    is_watched = connection.dispatch.before_cursor_execute
    if connection.dialect.name == "sqlite" and connection.in_transaction() and not is_watched:
        driver: Any = connection.connection.driver_connection
        try:
            return _compiled(query).run(driver, params or {})
        except sqlite3.Error as error:
            raise exc.DBAPIError(str(query), None, error) from error
    return connection.execute(query, params).all()


def first(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Any:
    """Return the first row of a query as for `rows`, or None."""
    return next(iter(rows(connection, query, params)), None)


def scalar(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Any:
    """Return the first column of `first`, or None."""
    return None if (row := first(connection, query, params)) is None else row[0]
