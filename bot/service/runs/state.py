"""The queries behind `DatabaseJournal`: runners' saved state and live logs, both stored as opaque values."""

import time
from collections.abc import Callable, Collection

from sqlalchemy import ColumnElement, Connection, delete, func, select

from bot.store import statements
from bot.store.database import advisory_lock, insert
from bot.store.tables import run_logs, run_states


def _row(name: str, key: str) -> ColumnElement[bool]:
    return (run_states.c.name == name) & (run_states.c.key == key)


def read(connection: Connection, name: str, key: str) -> str | None:
    state: str | None = connection.scalar(select(run_states.c.state).where(_row(name, key)))
    return state


def read_all(connection: Connection, name: str) -> dict[str, str]:
    rows = connection.execute(select(run_states).where(run_states.c.name == name))
    return {row.key: row.state for row in rows}


def edit(
    connection: Connection,
    name: str,
    key: str,
    change: Callable[[str | None], str | None],
    log: bytes = b"",
) -> str | None:
    """Replace a state with what `change` returns, and append to the log. If it returns None, do neither."""
    before: str | None = connection.scalar(
        select(run_states.c.state).where(_row(name, key)).with_for_update()
    )
    if (state := change(before)) is None:
        return before
    statements.put(
        connection, run_states, {"name": name, "key": key, "state": state, "saved_at": time.time()}
    )
    if log:
        append_log(connection, key, None, log)
    return state


def forget(connection: Connection, name: str, key: str) -> None:
    connection.execute(delete(run_states).where(_row(name, key)))


def expire(connection: Connection, names: Collection[str], before: float, spared: Collection[str]) -> None:
    old = (run_states.c.name.in_(names), run_states.c.saved_at < before)
    for row in connection.execute(select(run_states.c.name, run_states.c.key).where(*old)).all():
        if row.key not in spared:
            forget(connection, row.name, row.key)


def build_number(connection: Connection, repo_id: int, key: str) -> int:
    """The run's number within its repository. The first call assigns it, and later calls repeat it."""
    if (number := read(connection, "number", key)) is None:
        advisory_lock(connection, f"builds of {repo_id}")
        number = edit(connection, "builds", str(repo_id), lambda count: str(int(count or 0) + 1))
        edit(connection, "number", key, lambda _: number)
    return int(number or 0)


def log_size(connection: Connection, key: str) -> int:
    return connection.scalar(select(func.max(run_logs.c.upto)).where(run_logs.c.key == key)) or 0


def append_log(connection: Connection, key: str, at: int | None, data: bytes) -> None:
    """Append to a live log. With `at`, do so only if the log is that long, so no piece is added twice."""
    advisory_lock(connection, f"log of {key}")
    if at in (None, size := log_size(connection, key)):
        connection.execute(insert(connection, run_logs).values(key=key, upto=size + len(data), data=data))


def read_log(connection: Connection, key: str, start: int, end: int) -> bytes:
    own, upto = run_logs.c.key == key, run_logs.c.upto
    last = connection.scalar(select(func.min(upto)).where(own, upto >= end)) or end
    rows = connection.execute(select(run_logs).where(own, upto > start, upto <= last).order_by(upto)).all()
    if not rows:
        return b""
    first = rows[0].upto - len(rows[0].data)
    return b"".join(row.data for row in rows)[start - first : end - first]


def drop_log(connection: Connection, key: str) -> None:
    connection.execute(delete(run_logs).where(run_logs.c.key == key))


def live_logs(connection: Connection) -> list[str]:
    return list(connection.scalars(select(run_logs.c.key).distinct()))
