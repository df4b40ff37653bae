"""Signs that a repository is private. Each makes every replica distrust what it had heard before."""

from sqlalchemy import Connection, select

from bot.store.database import insert
from bot.store.progress_tables import private_signs


def add(connection: Connection, repo_id: int) -> None:
    new = insert(connection, private_signs).values(repo_id=repo_id, serial=1)
    more = {"serial": private_signs.c.serial + 1}
    connection.execute(new.on_conflict_do_update(index_elements=["repo_id"], set_=more))


def counts(connection: Connection) -> dict[int, int]:
    return {row.repo_id: row.serial for row in connection.execute(select(private_signs))}
