"""Statements that many features share: upserts, bulk inserts, and the condition for one pull request."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Insert,
    Table,
    and_,
    bindparam,
)
from sqlalchemy.dialects import postgresql, sqlite

from bot.store import prebuilt


@cache
def _statement(dialect: str, table: Table, changed: tuple[str, ...]) -> Insert:
    """Build an upsert once, as building it costs more than running it."""
    new = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    if not changed:
        return new.on_conflict_do_nothing()
    changes = {name: new.excluded[name] for name in changed}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def put(connection: Connection, table: Table, row: Mapping[str, Any]) -> None:
    """Insert a row. If one has this primary key, it takes these values and keeps its others."""
    changed = tuple(name for name in row if not table.c[name].primary_key)
    prebuilt.write(connection, _statement(connection.dialect.name, table, changed), row)


def add_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows. Those that are there already stay as they are."""
    if rows:
        prebuilt.write(connection, _statement(connection.dialect.name, table, ()), *rows)


def placeholder(connection: Connection) -> str:
    return "?" if connection.dialect.paramstyle == "qmark" else "%s"


def insert_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Insert rows in bulk.

    Values go to the driver as they are, so give a time in seconds and JSON as text.
    """
    if not rows:
        return
    quoted = connection.dialect.identifier_preparer.quote
    names = ", ".join(quoted(table.c[column].name) for column in columns)
    marks = ", ".join([placeholder(connection)] * len(columns))
    connection.exec_driver_sql(f"INSERT INTO {quoted(table.name)} ({names}) VALUES ({marks})", list(rows))


def of_pull(table: Table, repo_id: int, pull: int) -> ColumnElement[bool]:
    return and_(table.c.repo_id == repo_id, table.c.pull == pull)


def of_named_pull(table: Table) -> ColumnElement[bool]:
    """Build the condition of `of_pull` for a statement that is built once. `naming` gives its parameters."""
    return and_(table.c.repo_id == bindparam("of_repo"), table.c.pull == bindparam("of_pull"))


def naming(repo_id: int, pull: int) -> dict[str, Any]:
    return {"of_repo": repo_id, "of_pull": pull}
