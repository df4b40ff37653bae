"""Opens SQLite or PostgreSQL with the settings that the store relies on."""

from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, NullPool, event
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

Access = Literal["normal", "read only", "snapshot", "exclusive"]
SERVER_NAME = "pullwright serve"
CONNECTIONS = 6
STATEMENT_SECONDS = 30
# The URL may set any of these otherwise. Without them, a lost network holds a connection for hours.
_NETWORK = {
    "connect_timeout": "4",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}


def _postgresql(url: URL, stall_seconds: float | None) -> Engine:
    """Make a PostgreSQL engine.

    With `stall_seconds`, a transaction ends once its process is silent that long.
    """
    named = {"application_name": SERVER_NAME if stall_seconds else "pullwright"}
    url = url.set(drivername="postgresql+psycopg", query=_NETWORK | named | dict(url.query))
    engine = sqlalchemy.create_engine(
        url, pool_pre_ping=True, pool_size=CONNECTIONS, isolation_level="READ COMMITTED"
    )

    @event.listens_for(engine, "connect")
    def bounded(connection: Any, _record: object) -> None:
        # A 202 promises that the delivery is on disk, whatever the database's default.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )
        if stall_seconds:
            connection.execute(f"SET idle_in_transaction_session_timeout = {round(stall_seconds * 1000)}")
            connection.execute(f"SET statement_timeout = {STATEMENT_SECONDS * 1000}")
        connection.commit()

    return engine


class _Immediate(SQLiteDialect_pysqlite):
    """Takes SQLite's write lock at the start, so that a second process waits instead of failing midway.

    A listener for "begin" would do the same, but any listener slows every statement of its engine.
    """

    supports_statement_cache = True

    def do_begin(self, dbapi_connection: Any) -> None:
        dbapi_connection.execute("BEGIN IMMEDIATE")


registry.register("sqlite.immediate", __name__, _Immediate.__name__)


def _sqlite(url: URL) -> Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = sqlalchemy.create_engine(
        url.set(drivername="sqlite+immediate"), connect_args={"timeout": 8, "isolation_level": None}
    )

    @event.listens_for(engine, "connect")
    def durable(connection: Any, _record: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")
        # Deliveries keep changing the same index pages: cache them, and copy them out of the log less often.
        connection.execute("PRAGMA cache_size=-8192")
        connection.execute("PRAGMA wal_autocheckpoint=10000")

    return engine


def _read_only_sqlite(url: URL) -> Engine:
    # Even a reader would leave a log beside a database that nobody has open.
    how = {"mode": "ro"} if Path(f"{url.database}-wal").exists() else {"immutable": "1"}
    return sqlalchemy.create_engine(
        url.set(database=f"file:{quote(url.database or '')}", query=how | {"uri": "true"})
    )


def _sqlite_for_copying(url: URL, exclusive: bool) -> Engine:
    how = {"isolation_level": None, "timeout": 0.5 if exclusive else 8}
    engine = sqlalchemy.create_engine(url, connect_args=how, poolclass=NullPool)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if exclusive:
            # In this mode the lock is refused while anyone has the file open, even if they are idle.
            connection.exec_driver_sql("PRAGMA locking_mode=EXCLUSIVE")
        connection.exec_driver_sql("BEGIN EXCLUSIVE" if exclusive else "BEGIN")

    return engine


def create(url: URL, access: Access = "normal", stall_seconds: float | None = None) -> Engine:
    """Make the engine for a database. Raises ImportError if PostgreSQL's driver is not installed.

    `read only` leaves no trace on an SQLite file, `snapshot` sees one instant for a whole transaction, and
    `exclusive` is refused while anyone else has an SQLite file open.
    """
    if url.drivername == "postgresql":
        engine = _postgresql(url, stall_seconds)
        return engine.execution_options(isolation_level="REPEATABLE READ") if access == "snapshot" else engine
    if access == "normal":
        return _sqlite(url)
    if access == "read only":
        return _read_only_sqlite(url)
    return _sqlite_for_copying(url, access == "exclusive")
