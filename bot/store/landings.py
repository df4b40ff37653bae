"""Landings: one row for each commit that was cleared to land."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from bot.model.records import Landing, LandingState
from bot.store import queue
from bot.store.database import insert
from bot.store.pulls import of_pull
from bot.store.tables import landings


def _where(connection: Connection, *conditions: ColumnElement[Any]) -> list[tuple[int, Landing]]:
    rows = connection.execute(select(landings).where(*conditions).order_by(landings.c.serial))
    return [(row.pull, Landing(row.commit, row.base, row.state, row.at, row.reason)) for row in rows]


def for_pull(connection: Connection, repo_id: int, pull: int) -> tuple[Landing, ...]:
    return tuple(landing for _, landing in _where(connection, of_pull(landings, repo_id, pull)))


def in_state(
    connection: Connection, repo_id: int, states: Collection[LandingState]
) -> list[tuple[int, Landing]]:
    """Each with its pull request's number, oldest first."""
    return _where(connection, landings.c.repo_id == repo_id, landings.c.state.in_(states))


def _put(
    connection: Connection, repo_id: int, pull: int, landing: Landing, only_if: ColumnElement[bool] | None
) -> None:
    key = {"repo_id": repo_id, "pull": pull, "id": f"{landing.commit}:{landing.base}"}
    new = insert(connection, landings).values(**key, **vars(landing))
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_=vars(landing), where=only_if))


def request(connection: Connection, repo_id: int, pull: int, landing: Landing) -> None:
    """Ask for a landing, or withdraw it. What has been imported meanwhile is not undone."""
    undone = (
        (landings.c.state == "wanted") | (landings.c.state == "withdrawn") | (landings.c.state == "failed")
    )
    _put(connection, repo_id, pull, landing, undone)
    if landing.state == "wanted":
        queue.make_due(connection, queue.Key("land", repo_id))


def report(connection: Connection, repo_id: int, pull: int, landing: Landing) -> None:
    """Store what came of a landing, and make its pull request due."""
    _put(connection, repo_id, pull, landing, None)
    queue.make_due(connection, queue.Key("pull", repo_id, pull))
