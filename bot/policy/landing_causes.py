"""Tells whose turn it is while a landing has not finished.

A landing stores only the reason that the public is given, by the mirror or by GitHub, so that is read.
"""

import re

from bot.model.records import Landing
from bot.model.turns import Cause
from bot.text import merging

_NEEDS_REBASE = re.compile(
    r"merge or rebase|rebase it|choose another base|not mergeable|merge conflict|can(not|'t) be rebased",
    re.IGNORECASE,
)
_NAMES_OPERATOR = re.compile(r"\b(the|its) operator\b", re.IGNORECASE)
_ENDS_BY_ITSELF = re.compile(r"still working out|status check|base branch was modified", re.IGNORECASE)


def cause_of(record: Landing) -> Cause | None:
    """Return why a landing's gate is open, or None once it has landed."""
    reason = record.reason
    if record.state == "landed":
        return None
    if record.state == "partly_landed" or (record.state == "failed" and _NEEDS_REBASE.search(reason)):
        return Cause.LANDING_NEEDS_REBASE
    if record.state == "failed":
        return Cause.LANDING_NOT_SET_UP if _NAMES_OPERATOR.search(reason) else Cause.LANDING_FAILED
    if merging.is_too_early(reason):
        return Cause.LANDING_UNDER_WAY if _ENDS_BY_ITSELF.search(reason) else Cause.LANDING_BLOCKED
    if _NAMES_OPERATOR.search(reason):
        return Cause.LANDING_DELAYED
    return Cause.LANDING_IN_REVIEW if record.state == "in_review" else Cause.LANDING_UNDER_WAY
