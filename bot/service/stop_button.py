"""Pausing and resuming, for the terminal and the dashboard alike. Each takes a connection first."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.controls import Pause, Target
from bot.store import pauses
from bot.text.escape import one_line
from bot.text.pauses import MAX_REASON


class BadPause(ValueError):
    """The message says what to change."""


def switch(
    connection: Connection,
    target: Target,
    *,
    paused: bool,
    actor: str,
    now: datetime,
    reason: str = "",
    actor_id: int | None = None,
) -> bool:
    """Pause or resume, and audit it. False if there was nothing to change."""
    if (target.part == "pool" and target.repo_id) or (target.part != "pool" and target.pool):
        raise BadPause("a pause is of a pool or of a repository, not of both")
    if len(reason := " ".join(reason.split())) > MAX_REASON:
        raise BadPause(f"the reason has {len(reason):,} characters, and may have {MAX_REASON}")
    reason = one_line(reason, MAX_REASON)
    if not paused:
        return pauses.lift(connection, target, actor, now, reason, actor_id)
    if not reason:
        raise BadPause("give a reason; the pull requests that wait will show it")
    return pauses.put(connection, Pause(target, actor, reason, now), actor_id)
