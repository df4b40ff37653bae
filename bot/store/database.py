"""Runs transactions on their own threads, and applies the migrations."""

import asyncio
import os
import random
import socket
import threading
import time
import weakref
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from enum import IntEnum
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, Table, event, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite

from bot.store import engines, tables

Params = ParamSpec("Params")
Result = TypeVar("Result")
Item = TypeVar("Item")
# GitHub waits 10 seconds for an answer.
PROMPT_SECONDS = 8.0
MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION = Table(
    "alembic_version",
    sqlalchemy.MetaData(),
    sqlalchemy.Column("version_num", sqlalchemy.String(32)),
    sqlalchemy.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
_MIGRATION_LOCK = 0x70756C6C
_ATTEMPTS = 5
_DEADLOCK_OR_CONFLICT = ("40P01", "40001")
_PROMPT_THREADS = 2

# These two are not parameters because they must bind every transaction of a task: one call that left the
# fence out would write without its lease, and a page's queries are made by code that the workers share.
FENCE: ContextVar[Callable[[Connection], None] | None] = ContextVar("fence", default=None)
"""A check that begins each transaction of the task that set it, and of that task's children.

It raises to forbid the transaction.
"""
TURNS: ContextVar[AbstractAsyncContextManager[None] | None] = ContextVar("turns", default=None)
"""A context manager that wraps each `run` of the task that set it, and of that task's children."""


class StoreError(Exception):
    """The database is down, full, locked or unreadable."""


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Build an INSERT that takes ON CONFLICT, which both databases spell alike."""
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)


def advisory_lock(connection: Connection, subject: str, *, shared: bool = False) -> None:
    """Wait for other transactions that named this subject, and keep later ones waiting until this one ends.

    Use it for a write that depends on a read. Transactions that say `shared` do not wait for each other.
    SQLite has one writer at a time anyway.
    """
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(_MIGRATION_LOCK, zlib.crc32(subject.encode()) >> 1)))


class LockOrder(IntEnum):
    """The order of the writes that end a transaction. All lock their rows in this order, so none deadlock."""

    CHANGES = 1
    QUEUE = 2


def at_commit(
    connection: Connection, rank: LockOrder, write: Callable[[Connection, list[Item]], None], item: Item
) -> None:
    """Have `write` called once, with all its items, as the transaction ends. Each write has its own rank."""
    if (postponed := connection.info.get("postponed")) is None:
        write(connection, [item])
    else:
        postponed.setdefault((rank, write), []).append(item)


def address(url: str) -> URL:
    """Parse a database URL, and give it `postgresql` or `sqlite` as its driver's name."""
    try:
        parsed = sqlalchemy.make_url(url)
    except (exc.ArgumentError, ValueError):
        raise StoreError("the database URL cannot be read") from None
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return parsed.set(drivername="postgresql")
    if parsed.drivername != "sqlite" or not parsed.database:
        raise StoreError("the database URL must start with sqlite:/// or postgresql://")
    return parsed


def moved_mark(url: URL) -> Path:
    """Return the file that lies beside an SQLite database once its rows have moved to PostgreSQL."""
    return Path(f"{url.database}.moved")


def _refuse_moved(url: URL) -> URL:
    if url.drivername == "sqlite" and (mark := moved_mark(url)).exists():
        raise StoreError(
            f"{url.database} was moved to PostgreSQL, so set PULLWRIGHT_DATABASE_URL. "
            f"To go back to it, and lose what has happened since, delete {mark}"
        )
    return url


def _newest_revision() -> str:
    """Each migration's file name starts with its revision."""
    return max(path.name for path in MIGRATIONS.glob("versions/*.py")).partition("_")[0]


def _is_current(connection: Connection) -> bool:
    if not sqlalchemy.inspect(connection).has_table(_VERSION.name):
        return False
    return connection.scalars(select(_VERSION)).all() == [_newest_revision()]


def _create_tables(connection: Connection) -> None:
    """Give an empty database what all the migrations would. A test holds the two ways to the same result."""
    tables.metadata.create_all(connection, checkfirst=False)
    _VERSION.create(connection)
    connection.execute(_VERSION.insert().values(version_num=_newest_revision()))


def migrate(connection: Connection, revision: str = "head") -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if revision == "head" and _is_current(connection):
        return
    if revision == "head" and not sqlalchemy.inspect(connection).get_table_names():
        _create_tables(connection)
        return
    # Not at the top: it is slow to load and stays in memory, and most starts have nothing to migrate.
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(settings, revision)
    except util.CommandError as error:
        raise StoreError(f"a newer Pullwright wrote this database; upgrade to it ({error})") from None


def _transact(connection: Connection, work: Callable[[Connection], Result]) -> Result:
    info = connection.info
    postponed = info["postponed"] = dict[tuple[LockOrder, Callable[..., None]], list[Any]]()
    try:
        if fence := FENCE.get():
            fence(connection)
        result = work(connection)
    finally:
        info.pop("postponed", None)
    for rank, write in sorted(postponed, key=lambda key: key[0]):
        write(connection, postponed[rank, write])
    return result


class Database:
    """Runs each function of the store, which takes a connection first, as one transaction.

    On PostgreSQL several run at once, and one that meets a deadlock or loses its connection before the commit
    is run again. So a function must change nothing but the database.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.is_shared = engine.dialect.name == "postgresql"
        """Whether other replicas may be using it."""
        self._closed = False
        self._kept: Connection | None = None
        self._local = threading.local()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        if self.is_shared:
            self._threads = ThreadPoolExecutor(engines.CONNECTIONS - _PROMPT_THREADS, "store")
            self._prompt_threads = ThreadPoolExecutor(_PROMPT_THREADS, "store-prompt")
            event.listen(engine, "connect", lambda one, _: self._connections.add(one), insert=True)
        else:
            self._threads = self._prompt_threads = ThreadPoolExecutor(
                1, "store", lambda: setattr(self._local, "keeps_connection", True)
            )

    def _connection(self) -> AbstractContextManager[Connection]:
        """Provide a connection.

        SQLite's one thread keeps its own, as one from the pool costs as much as a query.
        """
        if not hasattr(self._local, "keeps_connection"):
            return self._engine.connect()
        self._kept = self._kept or self._engine.connect()
        return nullcontext(self._kept)

    @classmethod
    def open(cls, url: str, stall_seconds: float | None = None) -> Self:
        """Connect, and bring the tables up to date. A server gives `stall_seconds`: see `engines`."""
        try:
            database = cls(engines.create(_refuse_moved(address(url)), stall_seconds=stall_seconds))
        except ImportError:
            raise StoreError(
                "PostgreSQL needs its driver: install Pullwright with the `postgres` extra"
            ) from None
        except (exc.ArgumentError, ValueError):
            raise StoreError("the database URL cannot be read") from None
        except OSError as error:
            raise StoreError(f"cannot make the database's folder: {error}") from None
        database.call(migrate)
        return database

    def call(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Result:
        attempt = 0
        while True:
            attempt, committing = attempt + 1, False
            try:
                with self._connection() as connection, connection.begin():
                    result = _transact(connection, lambda one: function(one, *args, **kwargs))
                    committing = True
                return result
            except exc.DBAPIError as error:
                # A commit whose answer was lost may have taken effect.
                undone = getattr(error.orig, "sqlstate", None) in _DEADLOCK_OR_CONFLICT or (
                    error.connection_invalidated and not committing
                )
                if not undone or attempt == _ATTEMPTS or self._closed:
                    raise StoreError(f"the database failed: {error.orig}") from error
            time.sleep(random.uniform(0, 0.02 * attempt))

    async def _in(self, threads: ThreadPoolExecutor, call: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(threads.submit(copy_context().run, call))

    async def run(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Result:
        async with TURNS.get() or nullcontext():
            return await self._in(self._threads, lambda: self.call(function, *args, **kwargs))

    async def run_promptly(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Result:
        """Run a transaction without waiting behind other work, and give up if the database hangs.

        It is for deliveries, leases and probes. The transaction may still take effect after the time is up.
        """
        try:
            async with asyncio.timeout(PROMPT_SECONDS):
                return await self._in(self._prompt_threads, lambda: self.call(function, *args, **kwargs))
        except TimeoutError:
            raise StoreError(f"the database did not answer in {PROMPT_SECONDS:g} seconds") from None

    def close(self) -> None:
        self._closed = True
        for threads in (self._threads, self._prompt_threads):
            threads.shutdown(wait=False, cancel_futures=True)
        self._engine.dispose()
        # What is still open is in use. A thread that waits for a hung database would keep the process alive.
        for connection in list(self._connections):
            with suppress(Exception), socket.socket(fileno=os.dup(connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)
        for threads in (self._threads, self._prompt_threads):
            threads.shutdown()
        if self._kept:
            # Its pool is gone by now, so merely giving it back would leave the file open.
            self._kept.invalidate()
            self._kept = None
        self._engine.dispose()
