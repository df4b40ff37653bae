"""The modes in force on each repository. They are stored, so that all replicas agree on them."""

from sqlalchemy import Connection, bindparam, select, update

from bot.model.modes import Standing
from bot.store.database import insert
from bot.store.shadow_tables import standings

_FIND = select(standings.c.standing).where(standings.c.repo_id == bindparam("repo_id"))


def find(connection: Connection, repo_id: int) -> Standing:
    return connection.scalar(_FIND, {"repo_id": repo_id}) or Standing()


def every(connection: Connection) -> dict[int, Standing]:
    """A repository that is missing has always been live in every feature."""
    return {row.repo_id: row.standing for row in connection.execute(select(standings))}


def lock(connection: Connection, repo_id: int) -> Standing:
    """As `find`, and nobody else changes it until this transaction ends."""
    new = insert(connection, standings).values(repo_id=repo_id, standing=Standing())
    connection.execute(new.on_conflict_do_nothing())
    return connection.scalar(_FIND.with_for_update(), {"repo_id": repo_id}) or Standing()


def put(connection: Connection, repo_id: int, standing: Standing) -> None:
    """After `lock`."""
    connection.execute(update(standings).where(standings.c.repo_id == repo_id).values(standing=standing))
