"""Asks for a revert that no person has commanded."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.decisions.picks import PickHandled
from bot.model.digests import digest
from bot.model.picks import PickRequest
from bot.model.records import OutboxItem
from bot.service.pulls import records
from bot.store import decisions


def request_revert(
    connection: Connection, repo_id: int, pull: int, cause: str, reason: str, now: datetime
) -> None:
    """Have the revert of a landed pull request opened, once for each `cause`. `reason` is shown in public.

    The revert gets no approval. Nothing happens where landing is not live.
    """
    handled = PickHandled(cause)
    if decisions.has(connection, repo_id, pull, handled.id):
        return
    decisions.add(connection, repo_id, pull, handled.record(None, now))
    request = PickRequest("revert", cause, now, reason=reason[:200])
    item = OutboxItem(digest(repo_id, pull, handled.id), "revert", feature="landing", pick=request)
    records.send(connection, repo_id, pull, "", item, now)
