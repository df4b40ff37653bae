"""Runs: queued, running, done."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, update

from bot.model.runs import Placement, Run, RunRequest, RunResult
from bot.store import queue
from bot.store.database import insert
from bot.store.pulls import of_pull
from bot.store.tables import runs

_LIVE = runs.c.state.in_(("queued", "running"))


def _where(connection: Connection, *conditions: ColumnElement[Any]) -> tuple[Run, ...]:
    return tuple(
        Run(
            row.request,
            row.repo_id,
            row.pull,
            row.state,
            row.created_at,
            row.cancelled,
            row.result,
            row.placement,
        )
        for row in connection.execute(select(runs).where(*conditions).order_by(runs.c.serial))
    )


def for_pull(connection: Connection, repo_id: int, pull: int) -> tuple[Run, ...]:
    return _where(connection, of_pull(runs, repo_id, pull))


def live(connection: Connection) -> tuple[Run, ...]:
    return _where(connection, _LIVE)


def unreported(connection: Connection, repo_id: int, pull: int) -> tuple[Run, ...]:
    """Ended runs whose check may still show them as live."""
    return _where(connection, of_pull(runs, repo_id, pull), runs.c.state == "done", ~runs.c.reported)


def mark_reported(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(update(runs).where(runs.c.id.in_(ids)).values(reported=True))


def add(connection: Connection, request: RunRequest, repo_id: int, pull: int | None, now: datetime) -> None:
    values = {"id": request.id, "repo_id": repo_id, "pull": pull, "request": request, "created_at": now}
    connection.execute(
        insert(connection, runs).values(**values, state="queued", reported=False).on_conflict_do_nothing()
    )


def cancel(connection: Connection, id: str, reason: str) -> None:
    connection.execute(
        update(runs).where(runs.c.id == id, _LIVE, runs.c.cancelled.is_(None)).values(cancelled=reason)
    )


def _advance(connection: Connection, run: Run, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.id == run.request.id, _LIVE).values(values))
    if run.pull is not None:
        queue.make_due(connection, queue.Key("pull", run.repo_id, run.pull))


def start(connection: Connection, run: Run, placement: Placement, now: datetime) -> None:
    _advance(connection, run, state="running", placement=placement, started_at=now)


def finish(connection: Connection, run: Run, result: RunResult, now: datetime) -> None:
    _advance(connection, run, state="done", result=result, ended_at=now)
