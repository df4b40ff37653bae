"""Stores the candidates that a merge queue has pushed, and whether their branches may still exist."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select, update

from bot.model.queue.candidate_branches import CandidateBranch
from bot.store import statements
from bot.store.tables import candidate_branches

MAX_READ = 500
KEPT_FOR = timedelta(days=14)
_OWN = candidate_branches.c


def save(connection: Connection, repo_id: int, branch: CandidateBranch) -> None:
    row = {"repo_id": repo_id, "commit": branch.commit, "base": branch.base, "record": branch}
    statements.put(connection, candidate_branches, row | {"created_at": branch.created_at, "removed": False})


def of_queue(connection: Connection, repo_id: int, base: str) -> list[CandidateBranch]:
    """The queue's latest pushes, oldest first."""
    query = select(_OWN.record).where(_OWN.repo_id == repo_id, _OWN.base == base)
    found = list(connection.scalars(query.order_by(_OWN.created_at.desc()).limit(MAX_READ)))
    return sorted(found, key=lambda one: (one.created_at, one.attempt))


def not_removed(connection: Connection, repo_id: int) -> list[CandidateBranch]:
    """The pushes whose branches may exist."""
    return list(connection.scalars(select(_OWN.record).where(_OWN.repo_id == repo_id, ~_OWN.removed)))


def may_exist(connection: Connection, repo_id: int, commit: str) -> bool:
    query = select(_OWN.commit).where(_OWN.repo_id == repo_id, _OWN.commit == commit, ~_OWN.removed)
    return connection.scalar(query) is not None


def mark_removed(connection: Connection, repo_id: int, commits: list[str], now: datetime) -> None:
    """Note that these branches are gone, and forget those that have been gone for long."""
    ours = _OWN.repo_id == repo_id
    connection.execute(update(candidate_branches).where(ours, _OWN.commit.in_(commits)).values(removed=True))
    connection.execute(delete(candidate_branches).where(ours, _OWN.removed, _OWN.created_at < now - KEPT_FOR))
