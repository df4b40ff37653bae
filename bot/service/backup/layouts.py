"""The tables of any schema revision, so that rows can be copied without migrating their database."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import BigInteger, Boolean, Connection, Double, LargeBinary, MetaData, TableClause, Text

from bot.store.database import MIGRATIONS, StoreError, migrate

VERSION_TABLE = "alembic_version"
_STORED_AS: dict[type, Any] = {int: BigInteger, float: Double, str: Text, bool: Boolean, bytes: LargeBinary}


class Unreadable(StoreError):
    """The database can be reached, but it is damaged or from a newer release."""


@dataclass(frozen=True)
class TableLayout:
    """A table's columns, with the types that the database stores: JSON and times are not decoded."""

    name: str
    columns: dict[str, type]

    @property
    def table(self) -> TableClause:
        columns = (sqlalchemy.column(name, _STORED_AS[kind]) for name, kind in self.columns.items())
        return sqlalchemy.table(self.name, *columns)


@cache
def revisions() -> tuple[str, ...]:
    """List the schema's revisions, newest first."""
    scripts = ScriptDirectory(MIGRATIONS)
    return tuple(script.revision for script in scripts.walk_revisions())


def revision_of(connection: Connection) -> str | None:
    """Read a database's schema revision. None if Pullwright has never written to it."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in revisions():
        raise Unreadable(f"a newer Pullwright wrote this database (revision {revision}); upgrade to it")
    return revision


@cache
def layouts(revision: str) -> tuple[TableLayout, ...]:
    """List a revision's tables by migrating in memory, which leaves out other programs' tables."""
    engine, found = sqlalchemy.create_engine("sqlite://"), MetaData()
    with engine.begin() as connection:
        migrate(connection, revision)
        found.reflect(connection)
    engine.dispose()
    return tuple(
        TableLayout(str(table.name), {str(column.name): column.type.python_type for column in table.columns})
        for table in found.sorted_tables
        if table.name != VERSION_TABLE
    )
