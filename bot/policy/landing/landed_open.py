"""Closes a pull request that landed through the mirror, and that GitHub did not mark as merged."""

from datetime import timedelta

from bot.model.decisions.landing import ClosedAfterLanding, RevertSeen
from bot.policy.conditions import Facts
from bot.text import merging as text

# Wait first: GitHub may still mark it as merged, which its author would prefer.
GRACE = timedelta(seconds=15)


def close_if_left_open(facts: Facts) -> None:
    """Close a landed pull request, only once for each landed commit, so that a reopened one stays open."""
    ledger, snapshot, record = facts.ledger, facts.ledger.snapshot, facts.ledger.head_landing()
    if not (
        record and record.state == "landed" and ledger.has("landing") and ledger.rules.land.via == "mirror"
    ):
        return
    # A landed commit has a reason only if GitHub can never see it as merged.
    will_show_as_merged = record.base == snapshot.repo.default_branch and not record.reason
    if will_show_as_merged or snapshot.is_mirrors:
        return
    closed = ClosedAfterLanding(record.commit)
    reverted = RevertSeen.any_since(record.at, ledger.decisions.values())
    reopened = (event := ledger.pull.last("reopened")) is not None and event.at > record.at
    if ledger.is_decided(closed) or reverted or reopened:
        return
    if snapshot.now < record.at + GRACE:
        facts.wake_times.append(record.at + GRACE)
        return
    ledger.mark(closed)
    ledger.send(closed.id, "comment", text.landed_but_open(record), feature="landing")
    ledger.send(closed.id, "close", feature="landing")
