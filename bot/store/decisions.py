"""Stores the decisions about a pull request that are made only once. Their table is called `rulings`."""

from sqlalchemy import Connection, select

from bot.model.records import DecisionRecord
from bot.store import statements
from bot.store.tables import rulings


def has(connection: Connection, repo_id: int, pull: int, id: str) -> bool:
    query = select(rulings.c.id).where(statements.of_pull(rulings, repo_id, pull), rulings.c.id == id)
    return connection.scalar(query) is not None


def add(connection: Connection, repo_id: int, pull: int, *records: DecisionRecord) -> None:
    """Store these decisions. One whose id is already stored is left as it was."""
    statements.add_new(connection, rulings, [{"repo_id": repo_id, "pull": pull} | vars(r) for r in records])
