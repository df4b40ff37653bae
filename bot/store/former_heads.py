"""Commits that are no longer a pull request's head, and may have checks of the mirror's left unfinished."""

from sqlalchemy import Connection, delete, select

from bot.store import pulls, queue
from bot.store.database import insert
from bot.store.tables import former_heads


def add(connection: Connection, repo_id: int, pull: int, commit: str) -> None:
    new = insert(connection, former_heads).values(repo_id=repo_id, pull=pull, id=commit)
    connection.execute(new.on_conflict_do_nothing())
    queue.make_due(connection, queue.Key("land", repo_id))


def waiting(connection: Connection, repo_id: int) -> list[tuple[int, str]]:
    query = select(former_heads.c.pull, former_heads.c.id).where(former_heads.c.repo_id == repo_id)
    return [(row.pull, row.id) for row in connection.execute(query)]


def remove(connection: Connection, repo_id: int, pull: int, commit: str) -> None:
    connection.execute(
        delete(former_heads).where(pulls.of_pull(former_heads, repo_id, pull), former_heads.c.id == commit)
    )
