"""Stores the commits that are no longer a pull request's head, and may have unfinished checks."""

from sqlalchemy import Connection, delete, select

from bot.store import prebuilt, statements
from bot.store.tables import former_heads

_OF_PULL = select(former_heads.c.id).where(statements.of_named_pull(former_heads))


def add(connection: Connection, repo_id: int, pull: int, commit: str) -> None:
    """Record a former head, so that the pull request's next reconcile closes its checks."""
    statements.add_new(connection, former_heads, [{"repo_id": repo_id, "pull": pull, "id": commit}])


def of_pull(connection: Connection, repo_id: int, pull: int) -> list[str]:
    return [row.id for row in prebuilt.rows(connection, _OF_PULL, statements.naming(repo_id, pull))]


def pulls_with_any(connection: Connection, repo_id: int) -> list[int]:
    query = select(former_heads.c.pull).where(former_heads.c.repo_id == repo_id)
    return list(connection.scalars(query))


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    connection.execute(delete(former_heads).where(statements.of_pull(former_heads, repo_id, pull)))


def remove(connection: Connection, repo_id: int, pull: int, commit: str) -> None:
    connection.execute(
        delete(former_heads).where(
            statements.of_pull(former_heads, repo_id, pull), former_heads.c.id == commit
        )
    )
