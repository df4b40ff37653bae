"""Runs the statements that every reconcile repeats, such as its lease's check, at the driver's speed.

On SQLite, SQLAlchemy's work around such a statement costs several times as much as the statement itself.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import CompoundSelect, Connection, Select, UpdateBase, exc
from sqlalchemy.dialects import sqlite

Query: TypeAlias = "Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]]"
_SQLITE = sqlite.dialect()


class _Compiled:
    """A statement's SQL for SQLite, with the conversions that its parameters' and columns' types ask for."""

    def __init__(self, statement: "Query | UpdateBase", keys: tuple[str, ...] | None = None) -> None:
        compiled: Any = statement.compile(dialect=_SQLITE, column_keys=keys and list(keys))
        self.sql = compiled.string
        self.has_python_defaults = bool(compiled.insert_prefetch or compiled.update_prefetch)
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
        self._binds = [
            (name, bind, bind.type.dialect_impl(_SQLITE).bind_processor(_SQLITE)) for name, bind in binds
        ]
        columns = statement.exported_columns
        self._readers = [one.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None) for one in columns]
        self._row: Any = namedtuple("_row", map(str, columns.keys()), rename=True)  # type: ignore[misc]

    def values(self, params: Mapping[str, Any]) -> list[Any]:
        values = []
        for name, bind, convert in self._binds:
            value = params[name] if bind.required else params.get(name, bind.value)
            values.append(convert(value) if convert else value)
        return values

    def row(self, stored: Sequence[Any]) -> Any:
        pairs = zip(self._readers, stored, strict=True)
        return self._row._make(read(one) if read else one for read, one in pairs)


_compiled = cache(_Compiled)


def _driver(connection: Connection) -> Any:
    """Return SQLite's own connection, or None if the statement must go through SQLAlchemy."""
    is_watched = connection.dispatch.before_cursor_execute
    is_direct = connection.dialect.name == "sqlite" and connection.in_transaction() and not is_watched
    return connection.connection.driver_connection if is_direct else None


def rows(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Sequence[Any]:
    """Return all rows of a query. It must be a module's constant, with no list among its parameters."""
    if not (driver := _driver(connection)):
        return connection.execute(query, params).all()
    compiled = _compiled(query)
    try:
        return list(map(compiled.row, driver.execute(compiled.sql, compiled.values(params or {})).fetchall()))
    except sqlite3.Error as error:
        raise exc.DBAPIError(compiled.sql, None, error) from error


def write(connection: Connection, statement: UpdateBase, *params: Mapping[str, Any]) -> int:
    """Run a constant INSERT, UPDATE or DELETE once for each set of parameters, and count the changed rows."""
    driver = _driver(connection)
    if not driver or (compiled := _compiled(statement, tuple(params[0]))).has_python_defaults:
        return connection.execute(statement, list(params)).rowcount
    try:
        return int(driver.executemany(compiled.sql, map(compiled.values, params)).rowcount)
    except sqlite3.Error as error:
        raise exc.DBAPIError(compiled.sql, None, error) from error


def first(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Any:
    """Return the first row of a query as for `rows`, or None."""
    return next(iter(rows(connection, query, params)), None)


def scalar(connection: Connection, query: Query, params: Mapping[str, Any] | None = None) -> Any:
    """Return the first column of `first`, or None."""
    return None if (row := first(connection, query, params)) is None else row[0]
