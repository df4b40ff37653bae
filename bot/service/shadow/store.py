"""Stores what the shadow has seen of each pull request, apart from the real records, so it grants nothing."""

from datetime import datetime

from sqlalchemy import Connection, delete, select

from bot.model.modes import EffectiveModes
from bot.model.shadow import Memory, Observation
from bot.store import statements
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import observations, work

_FIND = select(observations).where(of_named_pull(observations))


def find(connection: Connection, repo_id: int, pull: int) -> tuple[Observation | None, Memory]:
    row = connection.execute(_FIND, naming(repo_id, pull)).first()
    return (row.observation, row.memory) if row else (None, Memory())


def save(connection: Connection, repo_id: int, seen: Observation, memory: Memory) -> None:
    key = {"repo_id": repo_id, "pull": seen.number}
    values = {"open": seen.state == "open", "seen_at": seen.seen_at, "observation": seen, "memory": memory}
    statements.put(connection, observations, {**key, **values})


def newest(
    connection: Connection, repo_id: int, is_open: bool, limit: int | None = None
) -> list[Observation]:
    query = select(observations.c.observation).where(
        observations.c.repo_id == repo_id, observations.c.open == is_open
    )
    return list(connection.scalars(query.order_by(observations.c.seen_at.desc()).limit(limit)))


def awaited(connection: Connection, repo_id: int) -> tuple[set[int], set[str]]:
    """Return the pull requests that have a reconcile queued, and all the kinds of work that are queued."""
    query = select(work.c.kind, work.c.pull).where(
        work.c.kind.in_(("pull", "pushed", "branch")), work.c.repo_id == repo_id
    )
    rows = connection.execute(query).all()
    return {row.pull for row in rows if row.kind == "pull"}, {row.kind for row in rows}


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    connection.execute(delete(observations).where(of_pull(observations, repo_id, pull)))


def after_mode_change(
    connection: Connection, repo_id: int, before: EffectiveModes, after: EffectiveModes
) -> None:
    """Drop a repository's observations when its time in shadow begins or ends."""
    if before.shadow_since != after.shadow_since:
        connection.execute(delete(observations).where(observations.c.repo_id == repo_id))


def prune(connection: Connection, repo_id: int, before: datetime) -> None:
    old = (observations.c.repo_id == repo_id, ~observations.c.open, observations.c.seen_at < before)
    connection.execute(delete(observations).where(*old))
