"""Inserts that meet an existing row. Each statement is built once, as that costs more than running it."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table
from sqlalchemy.dialects import postgresql, sqlite


@cache
def _statement(dialect: str, table: Table, changed: tuple[str, ...]) -> Executable:
    new = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    if not changed:
        return new.on_conflict_do_nothing()
    changes = {name: new.excluded[name] for name in changed}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def put(connection: Connection, table: Table, row: Mapping[str, Any]) -> None:
    """If a row has this primary key, it takes these values and keeps its others."""
    changed = tuple(name for name in row if not table.c[name].primary_key)
    connection.execute(_statement(connection.dialect.name, table, changed), row)


def add_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Those that are there already stay as they are."""
    if rows:
        connection.execute(_statement(connection.dialect.name, table, ()), rows)
