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
    """One table, with its values as the database holds them: no JSON or time is interpreted."""

    name: str
    columns: dict[str, type]

    @property
    def table(self) -> TableClause:
        columns = (sqlalchemy.column(name, _STORED_AS[kind]) for name, kind in self.columns.items())
        return sqlalchemy.table(self.name, *columns)


@cache
def revisions() -> tuple[str, ...]:
    """Newest first."""
    scripts = ScriptDirectory(MIGRATIONS)
    return tuple(script.revision for script in scripts.walk_revisions())


def revision_of(connection: Connection) -> str | None:
    """None if Pullwright has never written to this database."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in revisions():
        raise Unreadable(f"a newer Pullwright wrote this database (revision {revision}); upgrade to it")
    return revision


@cache
def layouts(revision: str) -> tuple[TableLayout, ...]:
    """Found by running the migrations in memory. So another program's tables are never among them."""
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
