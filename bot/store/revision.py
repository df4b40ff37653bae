"""Reads a database without migrating, changing or creating it."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc

from bot.store import database, engines
from bot.store.database import StoreError

Result = TypeVar("Result")
Age = Literal["empty", "older", "current", "newer"]


def peek(address: str, read: Callable[[Connection], Result]) -> Result | None:
    """Run `read` on the database, or return None if there is no database yet. Raises StoreError."""
    try:
        url = database.address(address)
        if url.drivername == "sqlite" and not Path(url.database or "").exists():
            return None
        engine = engines.create(url, "read only")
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
    """Return how the database's schema compares with this release's, and its revision."""
    found = peek(address, lambda connection: MigrationContext.configure(connection).get_current_revision())
    if found is None:
        return "empty", ""
    known = [one.revision for one in ScriptDirectory(database.MIGRATIONS).walk_revisions()]
    return "current" if found == known[0] else "older" if found in known else "newer", found
