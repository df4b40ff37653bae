"""Stores the modes in force on each repository, so that all replicas agree on them."""

from sqlalchemy import Connection, bindparam, select, update

from bot.model.modes import EffectiveModes
from bot.store import prebuilt, statements
from bot.store.tables import standings

_FIND = select(standings.c.standing).where(standings.c.repo_id == bindparam("repo_id"))


def find(connection: Connection, repo_id: int) -> EffectiveModes:
    return prebuilt.scalar(connection, _FIND, {"repo_id": repo_id}) or EffectiveModes()


def every(connection: Connection) -> dict[int, EffectiveModes]:
    """Return all stored modes by repository id. A missing repository has always been live in everything."""
    return {row.repo_id: row.standing for row in connection.execute(select(standings))}


def lock(connection: Connection, repo_id: int) -> EffectiveModes:
    """Return a repository's modes, and lock them until this transaction ends."""
    statements.add_new(connection, standings, [{"repo_id": repo_id, "standing": EffectiveModes()}])
    return connection.scalar(_FIND.with_for_update(), {"repo_id": repo_id}) or EffectiveModes()


def put(connection: Connection, repo_id: int, effective: EffectiveModes) -> None:
    """Store a repository's modes. Call `lock` first."""
    connection.execute(update(standings).where(standings.c.repo_id == repo_id).values(standing=effective))
