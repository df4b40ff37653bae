"""Decides when to ask GitHub again for a merge that it refused as too early.

Each try counts against GitHub's limit on creating content.
"""

import re
from dataclasses import replace
from datetime import datetime

from bot.model.back_off import exponential_wait
from bot.model.digests import digest
from bot.model.pulls import Pull
from bot.model.records import Landing
from bot.model.turns import Cause
from bot.text import merging as text

LONGEST_BETWEEN_TRIES = 3600
# In the merge queue a try costs a run whenever the base has moved, so few are made against GitHub's word.
QUICK_QUEUED_TRIES, LONGEST_BETWEEN_QUEUED_TRIES = 2, 86400
_BATCH_WAITS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_SOONEST_READ, _LATEST_READ = 2, 600
# In these states GitHub itself says that it would not merge, and it changes them when it would.
_HELD_BACK = ("blocked", "behind", "draft", "unknown")
_ENDS_BY_ITSELF = re.compile("status check|base branch was modified", re.IGNORECASE)


def _circumstances(pull: Pull, reason: str, merge_state: str) -> str:
    """Return a digest of everything that could change GitHub's answer.

    The merge state alone is not enough, since it stays `blocked` while any one rule is unmet.
    """
    named = sorted(one.conclusion for one in pull.checks if one.conclusion and f'"{one.name}"' in reason)
    all_ended = "status checks" in reason and all(one.status == "completed" for one in pull.checks)
    verdicts = [(one.id, one.verdict) for one in pull.timeline if one.verdict not in ("", "commented")]
    return digest(merge_state, named, all_ended, verdicts if "review" in reason.lower() else None)


def hold_batch_for(landing: Landing, message: str, merge_state: str) -> float:
    """Return the seconds for which a queued landing keeps its turn after a refusal, or 0 if it gives it up.

    Just after one merge, GitHub may refuse the next until it has worked out that it merges cleanly. It gives
    the same answer for a merge that it has made, and does not show yet. To give up at once would cut the
    batch short, and leave the branch at a tree that was not tested.
    """
    is_brief = text.is_undecided(message, merge_state) or "already in progress" in message.lower()
    has_tries = landing.ticket and landing.refusals < len(_BATCH_WAITS)
    return _BATCH_WAITS[landing.refusals] if is_brief and has_tries else 0


def put_off(landing: Landing, pull: Pull, message: str, merge_state: str, now: datetime) -> Landing:
    """Return the landing to store once GitHub has answered that it is too early to merge."""
    reason = text.too_early(message, merge_state)
    circumstances = _circumstances(pull, reason, merge_state)
    ends_by_itself = text.is_undecided(message, merge_state) or _ENDS_BY_ITSELF.search(message)
    return replace(
        landing,
        state="waiting",
        reason=reason,
        cause=Cause.LANDING_UNDER_WAY if ends_by_itself else Cause.LANDING_BLOCKED,
        at=now,
        refusals=landing.refusals + 1,
        refused_in=circumstances,
    )


def next_try_in(landing: Landing, pull: Pull, merge_state: str, now: datetime) -> float:
    """Return the seconds until the next try: 0 if something has changed, else more after each refusal."""
    if merge_state != "unknown" and _circumstances(pull, landing.reason, merge_state) != landing.refused_in:
        return 0
    doublings = landing.refusals - 1
    # With nothing in the way, the last obstacle may have gone just after the first refusal.
    wait = (
        exponential_wait(60, doublings) if merge_state in _HELD_BACK else exponential_wait(1, doublings) - 1
    )
    wait = min(wait, LONGEST_BETWEEN_TRIES)
    if landing.ticket and merge_state in _HELD_BACK and landing.refusals > QUICK_QUEUED_TRIES:
        wait = LONGEST_BETWEEN_QUEUED_TRIES
    return max(0.0, wait - (now - landing.at).total_seconds())


def next_read_in(quiet_for: float) -> float:
    """Return the seconds until the merge state should be read again.

    GitHub's state follows a change only after a moment, and some changes come with no webhook.
    """
    return min(max(_SOONEST_READ, quiet_for), _LATEST_READ)
