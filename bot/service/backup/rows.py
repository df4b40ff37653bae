"""All rows of a database: read at one instant, or loaded and verified in one transaction."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy
from sqlalchemy import URL, Connection, cast, delete, exc, func, select
from sqlalchemy.dialects.postgresql import REGCLASS

from bot.service.backup.layouts import VERSION_TABLE, TableLayout, Unreadable, layouts, revision_of
from bot.store import engines
from bot.store.clock import NOW
from bot.store.database import StoreError, migrate

Address = URL
"""A database's parsed URL."""
Row = tuple[Any, ...]
# These tables describe the running servers, so their rows are not copied.
_OF_PROCESSES = ("replicas", "write_counts", "changes", "announcements")
# A server that was started once and never heard from GitHub leaves rows in these.
_OF_AN_IDLE_SERVER = (*_OF_PROCESSES, "work", "known_pools", "agreement_texts", "catch_up", "verdicts_read")
_BATCH_ROWS = 1000
_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class Contents:
    """A database's rows as a stream. The tables, and each table's rows, can be iterated once, in order."""

    revision: str
    tables: Iterable[tuple[TableLayout, Iterable[Row]]]


def _in_use(connection: Connection) -> bool:
    """Whether a server is using this PostgreSQL database.

    Every release keeps a lease or a heartbeat alive.
    """
    if (revision := revision_of(connection)) is None:
        return False
    tables = {layout.name: layout.table for layout in layouts(revision)}
    work = tables["work"]
    signs = [select(work).where(work.c.owner.is_not(None), work.c.leased_until > NOW)]
    if (replicas := tables.get("replicas")) is not None:
        signs.append(select(replicas).where(replicas.c.live_until > NOW))
    return any(connection.execute(sign).first() for sign in signs)


@contextmanager
def transaction(url: URL, what: str, *, alone: bool) -> Iterator[Connection]:
    """Open a transaction. With `alone`, refuse a database that a server is using; otherwise block nobody."""
    busy = f"{what} is in use. Stop every server, and try again"
    try:
        engine = engines.create(url, "exclusive" if alone else "snapshot")
    except ImportError:
        raise StoreError("PostgreSQL needs the `postgres` extra; install Pullwright with it") from None
    try:
        with engine.begin() as connection:
            if alone and url.drivername == "postgresql" and _in_use(connection):
                raise StoreError(f"{busy}; one that was killed counts until its lease ends, within a minute")
            yield connection
    except exc.DBAPIError as error:
        code = getattr(error.orig, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_BUSY:
            raise StoreError(busy) from error
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise Unreadable(f"{what}, {url.database}, is damaged or is not SQLite: {error.orig}") from error
        # Further lines may quote a row.
        raise StoreError(f"{what} failed: {str(error.orig).partition(chr(10))[0]}") from error
    finally:
        engine.dispose()


def sqlite_address(file: Path) -> Address:
    return URL.create("sqlite", database=str(file))


def sqlite_file(url: URL) -> Path | None:
    return Path(url.database or "") if url.drivername == "sqlite" else None


def _rows(connection: Connection, layout: TableLayout) -> Iterator[Row]:
    with connection.execute(select(layout.table).execution_options(yield_per=100)) as rows:
        yield from map(tuple, rows)


def read(connection: Connection) -> Contents:
    if (revision := revision_of(connection)) is None:
        raise StoreError("Pullwright has never written to this database, so there is nothing to copy")
    return Contents(
        revision,
        ((one, () if one.name in _OF_PROCESSES else _rows(connection, one)) for one in layouts(revision)),
    )


def filled_tables(connection: Connection) -> list[str]:
    revision = revision_of(connection)
    kept = [one for one in (layouts(revision) if revision else ()) if one.name not in _OF_AN_IDLE_SERVER]
    return [one.name for one in kept if connection.execute(select(one.table).limit(1)).first()]


def _fingerprint(encoded: bytes) -> int:
    """Hash a row to a number. These are summed for a table, since the two databases sort text differently."""
    return int.from_bytes(hashlib.sha256(encoded).digest())


def _fill(connection: Connection, layout: TableLayout, rows: Iterable[Row]) -> int:
    table, batch, size, count, sent = layout.table, list[dict[str, Any]](), 0, 0, 0
    connection.execute(delete(table))
    takes_nul = connection.dialect.name != "postgresql"
    for row in chain(rows, [None]):
        if row is not None:
            if not takes_nul:
                row = tuple(one.replace("\0", "\ufffd") if isinstance(one, str) else one for one in row)
            encoded = msgspec.json.encode(row)
            batch.append(dict(zip(layout.columns, row, strict=True)))
            size, count, sent = size + len(encoded), count + 1, sent + _fingerprint(encoded)
        if batch and (row is None or len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES):
            connection.execute(table.insert(), batch)
            batch, size = [], 0
    if sum(_fingerprint(msgspec.json.encode(row)) for row in _rows(connection, layout)) != sent:
        raise StoreError(f"the table {layout.name} does not read back as it was written; nothing was changed")
    return count


def _advance_sequences(connection: Connection, layout: TableLayout) -> None:
    table, quote = layout.table, connection.dialect.identifier_preparer.quote
    for name in (name for name, kind in layout.columns.items() if kind is int):
        if sequence := connection.scalar(select(func.pg_get_serial_sequence(quote(layout.name), name))):
            following = func.greatest(func.max(table.c[name]), 0) + 1
            connection.execute(select(func.setval(cast(sequence, REGCLASS), following, False)))


def load(connection: Connection, contents: Contents) -> dict[str, int]:
    """Replace Pullwright's tables with these contents, and migrate them. Returns each table's row count."""
    is_postgresql = connection.dialect.name == "postgresql"
    if present := revision_of(connection):
        for name in (*(one.name for one in reversed(layouts(present))), VERSION_TABLE):
            connection.execute(sqlalchemy.schema.DropTable(sqlalchemy.Table(name, sqlalchemy.MetaData())))
    migrate(connection, contents.revision)
    if is_postgresql:
        # The rows may come down a slow pipe.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    counts = {}
    for layout, rows in contents.tables:
        counts[layout.name] = _fill(connection, layout, rows)
        if is_postgresql:
            _advance_sequences(connection, layout)
        if layout.name == "work":
            connection.execute(layout.table.update().values(owner=None, leased_until=0))
    migrate(connection)
    return counts
