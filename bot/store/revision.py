"""Reading a database without migrating, changing or creating it."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import quote

import sqlalchemy
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, exc

from bot.store import database, engines
from bot.store.database import StoreError

Result = TypeVar("Result")
Age = Literal["empty", "older", "current", "newer"]


def _reading_engine(url: URL) -> Engine | None:
    if url.drivername == "postgresql":
        return engines.postgresql(url, None)
    if not url.database or not Path(url.database).exists():
        return None
    # Even a reader would leave a log beside a database that nobody has open.
    how = {"mode": "ro"} if Path(f"{url.database}-wal").exists() else {"immutable": "1"}
    return sqlalchemy.create_engine(
        url.set(database=f"file:{quote(url.database)}", query=how | {"uri": "true"})
    )


def peek(address: str, read: Callable[[Connection], Result]) -> Result | None:
    """None if there is no database yet. Raises StoreError."""
    try:
        if not (engine := _reading_engine(database.address(address))):
            return None
        try:
            with engine.connect() as connection:
                return read(connection)
        finally:
            engine.dispose()
    except ImportError:
        raise StoreError(
            "PostgreSQL needs its driver: install Pullwright with the `postgres` extra"
        ) from None
    except (exc.ArgumentError, ValueError):
        raise StoreError("the database URL cannot be read") from None
    except (exc.DBAPIError, OSError) as error:
        raise StoreError(f"it cannot be read: {getattr(error, 'orig', error)}") from None


def age(address: str) -> tuple[Age, str]:
    """With the revision."""
    found = peek(address, lambda connection: MigrationContext.configure(connection).get_current_revision())
    if found is None:
        return "empty", ""
    known = [one.revision for one in ScriptDirectory(database.MIGRATIONS).walk_revisions()]
    return "current" if found == known[0] else "older" if found in known else "newer", found
