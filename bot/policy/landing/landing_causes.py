"""Tells whose turn it is while a landing has not finished."""

from bot.model.records import Landing
from bot.model.turns import Cause


def cause_of(record: Landing) -> Cause | None:
    """Return why a landing's gate is open, or None once it has landed."""
    if record.state == "landed":
        return None
    if record.state == "partly_landed":
        return Cause.LANDING_NEEDS_REBASE
    cause = record.cause if record.reason else None
    if record.state == "failed":
        return cause if cause and cause.state == "failed" else Cause.LANDING_FAILED
    if cause in (None, Cause.LANDING_UNDER_WAY):
        return Cause.LANDING_IN_REVIEW if record.state == "in_review" else Cause.LANDING_UNDER_WAY
    # A refusal that only makes this landing wait is of another change, such as an export before its own.
    return cause if cause is Cause.LANDING_BLOCKED else Cause.LANDING_DELAYED
