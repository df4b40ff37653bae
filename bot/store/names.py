"""Which repository holds a name. GitHub gives a name to another as soon as it is free."""

from sqlalchemy import Connection, select

from bot.store.database import insert
from bot.store.name_tables import name_holders


def holder(connection: Connection, name: str) -> int | None:
    found: int | None = connection.scalar(select(name_holders.c.repo_id).where(name_holders.c.name == name))
    return found


def claim(connection: Connection, name: str, repo_id: int) -> int | None:
    """The id of the first repository to claim the name."""
    if (found := holder(connection, name)) is not None:
        return found
    connection.execute(
        insert(connection, name_holders).values(name=name, repo_id=repo_id).on_conflict_do_nothing()
    )
    return holder(connection, name)


def hand_over(connection: Connection, name: str, repo_id: int) -> None:
    row = insert(connection, name_holders).values(name=name, repo_id=repo_id)
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_={"repo_id": repo_id}))
