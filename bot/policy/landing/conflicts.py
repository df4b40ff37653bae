"""Reports a conflict with the base branch, which is the author's to settle."""

from datetime import timedelta

from bot.model.plan import Label
from bot.model.records import LANDING_BEGUN
from bot.model.turns import Cause
from bot.policy.conditions import Facts
from bot.policy.findings import Findings, gate
from bot.policy.ledger import Ledger
from bot.text import gates

# GitHub starts to work out whether a new head merges when it is first asked, and announces no result.
_ASK_AGAIN_AFTER = timedelta(minutes=1)


def _is_past_conflicts(ledger: Ledger) -> bool:
    """Tell whether the head is the mirror's own, or has left for the base, where it may meet its own copy."""
    record = ledger.head_landing()
    has_left = record is not None and record.state in LANDING_BEGUN
    return has_left or ledger.snapshot.is_mirrors


def judge(facts: Facts) -> Findings:
    """Return the conflict's gate, if there is one, and its label.

    GitHub names no files, and its answer can be about an older base, so git has the last word.
    """
    ledger, found = facts.ledger, Findings()
    if not ledger.has("review"):
        return found
    if ledger.pull.conflicting is None:
        facts.wake_times.append(ledger.snapshot.head_moved_at + _ASK_AGAIN_AFTER)
    paths = ledger.ask.conflicts() if ledger.pull.conflicting and not _is_past_conflicts(ledger) else ()
    if paths != ():
        found.gates.append(gate("conflict", Cause.CONFLICT, gates.conflict(ledger.pull.base, paths), None))
    if name := ledger.rules.review.conflict_label:
        reason = "it conflicts with its base" if found.gates else "no conflict is known"
        place = ledger.rules.place("review", "conflict_label")
        found.labels.append(
            Label(name, bool(found.gates), reason, place, "e11d21", "Conflicts with the base branch")
        )
    return found
