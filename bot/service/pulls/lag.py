"""Finds the announced changes that a snapshot lacks, since the API can lag behind its webhooks."""

import time
from contextlib import AbstractContextManager

import structlog
from sqlalchemy import Connection

from bot.model.pulls import Repo
from bot.model.snapshot import Snapshot
from bot.policy import lag
from bot.policy.lag import ApiLag
from bot.service.runtime.guards import checked
from bot.store import announcements
from bot.store.database import Database

log = structlog.get_logger()


class Lagging(Exception):
    """A landing must wait, as its snapshot lacks a change that has been announced."""

    def __init__(self, again_in: float) -> None:
        super().__init__("GitHub's API does not yet show a change that it has announced")
        self.again_in = again_in


def of_snapshot(connection: Connection, snapshot: Snapshot, read_age: float = 0) -> ApiLag:
    stored = announcements.about(connection, snapshot.repo.id, lag.concerns(snapshot))
    found = lag.of_snapshot(snapshot, lag.as_of_read(snapshot, stored, read_age))
    if found:
        log.info(
            "GitHub lags behind its webhooks", kinds=sorted({one.announcement.kind for one in found.unseen})
        )
    return found


def _objection(connection: Connection, snapshot: Snapshot, read_age: float = 0) -> Lagging | None:
    """Return the error that makes a landing wait, if the snapshot lacks an announced change.

    The bot's own comments and checks cannot be a stop, so a landing does not wait for them.
    """
    found = of_snapshot(connection, snapshot, read_age)
    unseen = tuple(one for one in found.unseen if not one.announcement.own)
    return Lagging(again_in) if (again_in := ApiLag(unseen).again_in) else None


async def require_current(db: Database, snapshot: Snapshot) -> None:
    """Raise Lagging if this snapshot lacks a change that has been announced."""
    if objection := await db.run(_objection, snapshot):
        raise objection


def only_while_current(db: Database, snapshot: Snapshot, began: float) -> AbstractContextManager[None]:
    """In this block, a merge or a push raises Lagging if a change was announced that the snapshot lacks.

    `began` is the monotonic time at which reading the snapshot began.
    """
    return checked(db, lambda connection, _write: _objection(connection, snapshot, time.monotonic() - began))


def of_missing_pull(connection: Connection, repo_id: int, number: int) -> ApiLag:
    return lag.of_missing_pull(announcements.about(connection, repo_id, [str(number)]))


def of_default_branch(connection: Connection, repo: Repo) -> ApiLag:
    stored = announcements.about(connection, repo.id, [f"refs/heads/{repo.default_branch}"])
    return lag.of_default_branch(repo, stored)
