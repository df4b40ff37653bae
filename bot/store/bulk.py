"""Inserting many rows. SQLAlchemy's work on each value costs more than the database's own."""

from collections.abc import Sequence

from sqlalchemy import Connection, Table


def placeholder(connection: Connection) -> str:
    return "?" if connection.dialect.paramstyle == "qmark" else "%s"


def insert_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Values go to the driver as they are, so a time is given in seconds and JSON as text."""
    if not rows:
        return
    quoted = connection.dialect.identifier_preparer.quote
    names = ", ".join(quoted(table.c[column].name) for column in columns)
    marks = ", ".join([placeholder(connection)] * len(columns))
    connection.exec_driver_sql(f"INSERT INTO {quoted(table.name)} ({names}) VALUES ({marks})", list(rows))
