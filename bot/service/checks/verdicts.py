"""Stores what a plan says of its checks, so that the pull requests on one commit agree on them."""

from dataclasses import dataclass

from sqlalchemy import Connection

from bot.model.verdicts import StoredVerdicts, Verdicts
from bot.policy.checks import passes
from bot.service.checks import store as verdict_store
from bot.service.pulls import former_heads
from bot.service.pulls.snapshot import Evaluation
from bot.store import work_queue
from bot.store.work_queue import Key


@dataclass(frozen=True)
class Recorded:
    before: StoredVerdicts
    """What was on record for the head before this plan."""
    now: Verdicts
    former_heads: list[str]
    """The pull request's earlier heads whose checks are still to be closed."""


def _previous(connection: Connection, seen: Evaluation, on_head: list[Verdicts]) -> Verdicts | None:
    repo_id, number = seen.snapshot.repo.id, seen.snapshot.pull.number
    if own := next((one for one in on_head if one.pull == number and one.state != "undecided"), None):
        return own
    if stored := verdict_store.find(connection, repo_id, number):
        return stored
    if seen.seen and seen.seen.open:
        return Verdicts(number, seen.seen.head, state="undecided", waiting=bool(seen.seen.writes))
    return None


def _depends_on_rights(seen: Evaluation) -> bool:
    """Tell whether a green check rests on a grant, or on membership of a company's team for the CLA."""
    by_team = any(key.startswith("listed:") and answer for key, answer in seen.snapshot.answers.items())
    return bool(seen.plan.givers) or by_team


def record(connection: Connection, seen: Evaluation, lagging: bool) -> Recorded:
    """Store the plan's verdicts. This comes before its checks are written."""
    snapshot, pull, repo_id = seen.snapshot, seen.snapshot.pull, seen.snapshot.repo.id
    on_head = verdict_store.on_commit(connection, repo_id, pull.head)
    previous = _previous(connection, seen, on_head)
    before = StoredVerdicts(
        own=previous if previous and previous.commit == pull.head else None,
        others=tuple(one for one in on_head if one.pull != pull.number),
        has_written=bool(seen.seen and seen.seen.writes),
    )
    now = passes.verdicts_of(snapshot, seen.plan, before)
    if lagging:
        now = passes.without_new_passes(now, before)
    verdict_store.put(
        connection, repo_id, now, rights_read_at=snapshot.now if _depends_on_rights(seen) else None
    )
    if previous and previous.commit:
        if previous.commit != now.commit or previous.state == "undecided":
            verdict_store.wake_others(connection, repo_id, pull.number, previous.commit)
        if previous.commit != pull.head and previous.waiting:
            former_heads.add(connection, repo_id, pull.number, previous.commit)
    for other in before.others:
        # An unreadable one may have been closed since, which only its own work can find out.
        if other.state != "decided":
            work_queue.make_due(connection, Key("pull", repo_id, other.pull))
    return Recorded(before, now, former_heads.of_pull(connection, repo_id, pull.number))


def _results(stored: Verdicts | None) -> dict[str, bool] | None:
    return {name: stored.passes(name) for name in stored.checks} if stored else None


def follow_up(
    connection: Connection, seen: Evaluation, recorded: Recorded, wrote: bool, complete: bool
) -> None:
    """Make sure, after a reconcile, that a commit shared by pull requests ends up showing what was decided.

    Another pull request's write can cross with this one's, so whichever has changed is reconciled again.
    """
    repo_id, now, before = seen.snapshot.repo.id, recorded.now, recorded.before
    if not now.commit:
        if complete:
            verdict_store.forget(connection, repo_id, now.pull)
        return
    if not before.others and not (wrote and now.may_show_a_pass):
        return
    others = [one for one in verdict_store.on_commit(connection, repo_id, now.commit) if one.pull != now.pull]
    if others and complete:
        verdict_store.put(connection, repo_id, passes.after_reporting(now, seen.plan))
    if others and (wrote or _results(before.own) != _results(now)):
        work_queue.make_due(connection, Key("pull", repo_id, now.pull))
    for other in others if wrote else ():
        # The other pull request's check explains the wait better than ours, which only names it.
        if any(now.passes(name) and not other.passes(name) for name in now.checks):
            work_queue.make_due(connection, Key("pull", repo_id, other.pull))
