"""The connection, its one thread, and the migrations."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy
from alembic import command, config, util
from sqlalchemy import Connection, Engine, Table, event, exc
from sqlalchemy.dialects import postgresql, sqlite

Params = ParamSpec("Params")
Result = TypeVar("Result")
_MIGRATION_LOCK = 0x70756C6C


class StoreError(Exception):
    """The database is down, full, locked or unreadable."""


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes ON CONFLICT, which both databases spell alike."""
    return postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)


def _engine(address: str) -> Engine:
    url = sqlalchemy.make_url(address)
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
    if url.drivername != "sqlite" or not url.database:
        raise StoreError("the database URL must start with sqlite:/// or postgresql://")
    Path(url.database).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": 8, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def durable(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")

    # Taking the write lock at the start lets a second process wait its turn, instead of failing midway.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise StoreError(f"a newer Pullwright wrote this database; upgrade to it ({error})") from None


class Database:
    """Every function of the store takes a connection first, and runs here as one transaction."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "store")

    @classmethod
    def open(cls, url: str) -> Self:
        """Connect, and bring the tables up to date."""
        try:
            database = cls(_engine(url))
        except ImportError:
            raise StoreError(
                "PostgreSQL needs its driver: install Pullwright with the `postgres` extra"
            ) from None
        except (exc.ArgumentError, ValueError):
            raise StoreError("the database URL cannot be read") from None
        except OSError as error:
            raise StoreError(f"cannot make the database's folder: {error}") from None
        database.call(_migrate)
        return database

    def call(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Result:
        try:
            with self._engine.begin() as connection:
                return function(connection, *args, **kwargs)
        except exc.DBAPIError as error:
            raise StoreError(f"the database failed: {error.orig}") from error

    async def run(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **kwargs: Params.kwargs,
    ) -> Result:
        return await asyncio.wrap_future(self._thread.submit(lambda: self.call(function, *args, **kwargs)))

    def close(self) -> None:
        self._thread.shutdown()
        self._engine.dispose()
