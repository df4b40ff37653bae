"""Keeps a stacked pull request from landing on its parent's branch, and moves it once the parent has landed.

The move is a change of base like any other, so it ends every grant.
"""

from datetime import timedelta

from bot.config.loader.patterns import name_matches
from bot.config.rules.features import PARENT_GATE
from bot.config.rules.schema import Rules
from bot.model.decisions.landing import ClosedWithBase, ParentFollowed
from bot.model.plan import Gate
from bot.model.pulls import Pull, Repo
from bot.model.stacks import Parent
from bot.model.turns import Cause
from bot.policy.conditions import Facts
from bot.policy.findings import Findings, gate
from bot.policy.ledger import Ledger
from bot.text import gates
from bot.text import stacks as text

# The parent's own reconcile wakes its children, but GitHub's list may lag behind that.
POLL = timedelta(minutes=10)
# A base that is still the old one after this long was not changed, or was changed back.
MOVE_TAKES = timedelta(minutes=1)


def may_be_stacked(repo: Repo, pull: Pull, rules: Rules) -> bool:
    """Tell whether it is worth looking for a parent."""
    lasting = pull.base == repo.default_branch or name_matches(rules.land.long_lived_branches, pull.base)
    is_in_play = pull.state == "open" or has_lost_base(pull)
    return is_in_play and rules.land.via != "none" and not lasting


def has_lost_base(pull: Pull) -> bool:
    """Tell whether it is closed and its base branch is deleted, in which state nobody can reopen it."""
    return pull.state == "closed" and pull.base_is_gone


def _parent(ledger: Ledger) -> Parent | None:
    """Return the parent, unless its branch was put to a new use before this pull request came to it."""
    parent, pull = ledger.snapshot.parent, ledger.pull
    if parent is None or not may_be_stacked(ledger.snapshot.repo, pull, ledger.rules):
        return None
    return None if pull.base_commit != parent.head and not _was_waiting(ledger, parent) else parent


def _was_waiting(ledger: Ledger, parent: Parent) -> bool:
    """Tell whether the pull request had this base while the parent was open."""
    based_at = ledger.base_change.at if ledger.base_change else ledger.pull.created_at
    return parent.closed_at is None or based_at <= parent.closed_at


def _can_follow(ledger: Ledger, parent: Parent) -> bool:
    """Tell whether the parent landed all that is on its branch, so that a move brings no more along."""
    whole = ledger.pull.base_commit == parent.head
    return parent.state == "landed" and whole and _was_waiting(ledger, parent)


def _gate(facts: Facts, parent: Parent) -> Gate:
    ledger, base = facts.ledger, facts.ledger.pull.base
    place, now = ledger.rules.place("land", "via"), ledger.snapshot.now
    if override := ledger.override(PARENT_GATE):
        return gate(PARENT_GATE, "passed", gates.overridden(override), place)
    facts.wake_times.append(now + POLL)
    if parent.state == "open":
        return gate(PARENT_GATE, Cause.PARENT_OPEN, text.waits(parent, base), place)
    if parent.state == "closed":
        return gate(PARENT_GATE, Cause.PARENT_GONE, text.closed(parent, base), place, parent.closed_at)
    moved_by = (ledger.decided_at(ParentFollowed(parent.number)) or now) + MOVE_TAKES
    if _can_follow(ledger, parent) and now < moved_by:
        facts.wake_times.append(moved_by)
        return gate(PARENT_GATE, Cause.PARENT_OPEN, text.moving(parent), place)
    return gate(PARENT_GATE, Cause.PARENT_GONE, text.left_behind(parent, base), place, parent.closed_at)


def parent_gate(facts: Facts) -> Findings:
    parent = _parent(facts.ledger)
    return Findings([_gate(facts, parent)] if parent else [])


def follow_parent(ledger: Ledger) -> None:
    """Change the base to the one on which the parent has landed. That is tried only once."""
    parent, pull = _parent(ledger), ledger.pull
    if not (parent and ledger.has("landing") and _can_follow(ledger, parent)) or ledger.override(PARENT_GATE):
        return
    if not ledger.is_decided(followed := ParentFollowed(parent.number)):
        ledger.mark(followed)
        ledger.send(followed.id, "retarget", names=(pull.base, parent.base), feature="landing")
        words = text.follows(parent, bool(ledger.granted("approve")), ledger.rules.land.via != "merge")
        ledger.send(followed.id, "comment", words, feature="landing")


def tell_if_closed_with_base(ledger: Ledger) -> None:
    """Comment on a child that GitHub has closed, as it does when git or the API deletes its base."""
    parent, pull, closed = _parent(ledger), ledger.pull, ledger.pull.last("closed")
    if not (parent and closed and has_lost_base(pull) and ledger.has("landing")):
        return
    if not ledger.is_decided(told := ClosedWithBase(closed.id)):
        ledger.mark(told)
        is_tried = ledger.is_decided(ParentFollowed(parent.number)) or ledger.override(PARENT_GATE)
        words = text.closed_with_base(parent, pull.base, _can_follow(ledger, parent) and not is_tried)
        ledger.send(told.id, "comment", words, feature="landing")
