"""Puts the members in order, and merges the first of them into the base, one after another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bot.model.queue.decision import Head, Member, QueuePosition, QueueRun, Removal
from bot.policy.queue.base import Base
from bot.policy.queue.evidence import LONGEST_WAIT, QUICK_ATTEMPTS, Evidence, back_off, end_of

COSTLY_ATTEMPTS, LONGEST_COSTLY_WAIT = 6, timedelta(days=1)
"""Once a member has lost this many runs that spent chips, its waits grow from an hour to a day."""


@dataclass(frozen=True)
class Prefix:
    """The first members of the line, merged into a base. With no members it is the base itself."""

    base: Base
    members: tuple[Member, ...]
    tree: str

    @property
    def heads(self) -> tuple[Head, ...]:
        return tuple(member.head for member in self.members)

    @property
    def trusted(self) -> bool:
        return all(member.trusted for member in self.members)


@dataclass
class Chain:
    """What came of merging the line into a base, one member after another."""

    prefixes: list[Prefix] = field(default_factory=list)
    """Each has one more member than the one before."""
    removals: list[Removal] = field(default_factory=list)
    skipped: dict[int, QueuePosition] = field(default_factory=dict)
    """The members that do not fit on those ahead, by number. Their places are not filled in."""


def overlap(ours: Iterable[str] | None, theirs: Iterable[str] | None) -> bool:
    """Tell whether two changes may touch the same file."""
    return ours is None or theirs is None or not set(ours).isdisjoint(theirs)


@dataclass(frozen=True)
class Stall:
    """A member that others may pass, since its runs keep ending without a verdict."""

    until: datetime
    """When the member is tried again, by itself. This is also its new place in the line."""
    run: QueueRun
    """The last run that was lost."""


def _costly_stall(evidence: Evidence, member: Member, lost: Sequence[QueueRun]) -> Stall | None:
    """Slow down a member that may be crashing its machines. A new tree gives it no new quick attempts."""
    jobs, in_a_row = evidence.with_needs(member.jobs), []
    for run in lost:
        if run.job in jobs and member.head in run.heads and run.created_at >= member.ready_at:
            verdicts = evidence.verdicts_with(member.head, run.job)
            in_a_row += [] if verdicts and verdicts[-1].created_at > run.created_at else [run]
    attempts = max(Counter(run.job for run in in_a_row).values(), default=0)
    if attempts < COSTLY_ATTEMPTS:
        return None
    wait = back_off(LONGEST_WAIT, attempts - COSTLY_ATTEMPTS, LONGEST_COSTLY_WAIT)
    return Stall(end_of(in_a_row[-1]) + wait, in_a_row[-1])


def stalls(evidence: Evidence) -> dict[int, Stall]:
    """Return the members whose runs have kept ending without a verdict since they joined, by number."""
    members = {member.head: member for member in evidence.snapshot.members}
    lost: defaultdict[tuple[str, str], list[QueueRun]] = defaultdict(list)
    found: dict[int, Stall] = {}
    costly: list[QueueRun] = []
    for run in evidence.runs:
        if (run.tree, run.job) in lost and evidence.is_verdict(run):
            del lost[run.tree, run.job]
        elif run.by_queue and evidence.is_lost(run):
            attempts = lost[run.tree, run.job]
            attempts.append(run)
            costly += [run] if run.result and run.result.chip_hours else []
            if len(attempts) >= QUICK_ATTEMPTS and (retry_at := evidence.retry_at(attempts)):
                for member in filter(None, map(members.get, run.heads)):
                    uses_it = run.job in evidence.with_needs([*member.jobs, *evidence.checks])
                    if uses_it and attempts[-QUICK_ATTEMPTS].created_at >= member.ready_at:
                        found[member.number] = Stall(retry_at, run)
    for member in members.values() if costly else ():
        stall, other = _costly_stall(evidence, member, costly), found.get(member.number)
        if stall and not (other and other.until > stall.until):
            found[member.number] = stall
    return found


def in_order(members: Iterable[Member], stalled: dict[int, Stall]) -> list[Member]:
    def rank(member: Member) -> tuple[int, float, int]:
        stall = stalled.get(member.number)
        if member.prioritised_at and not (stall and stall.run.created_at >= member.prioritised_at):
            return 0, -member.prioritised_at.timestamp(), member.number
        return 1, (stall.until if stall else member.ready_at).timestamp(), member.number

    return sorted(members, key=rank)


def starting_point(evidence: Evidence, line: Sequence[Member]) -> tuple[Base, list[Member]]:
    """Return the commit to build on, and the members that may be built on it.

    That is the tip, unless the first member is being tested on a commit since which the mirror has only
    exported internal commits that leave the candidate's files alone.
    """
    snapshot, history = evidence.snapshot, evidence.snapshot.history
    tip = Base(snapshot.tip, snapshot.tip_tree)
    if not (line and history and history[-1].internal):
        return tip, list(line)
    landed_as = {change.head: change.commit for change in history if change.head}
    begun: defaultdict[str, list[tuple[Head, ...]]] = defaultdict(list)
    for run in evidence.runs:
        if run.by_queue and not run.cancelled and run.created_at >= line[0].ready_at:
            landed = [landed_as[head] for head in run.heads if head in landed_as]
            begun[landed[-1] if landed else run.base].append(run.heads[len(landed) :])
    untouched = list(line)
    for change in reversed(history):
        heads = tuple(member.head for member in untouched)
        if any(tested and tested[0] == heads[0] and {*tested} <= {*heads} for tested in begun[change.commit]):
            return Base(change.commit, change.tree), untouched
        touched = (index for index, member in enumerate(untouched) if overlap(member.files, change.files))
        untouched = untouched[: next(touched, len(untouched))]
        if not (change.internal and untouched):
            break
    return tip, list(line)


def _misfit(member: Member, ahead: Sequence[Member], conflicts: tuple[str, ...] | None) -> QueuePosition:
    """Describe a member that conflicts with those ahead or, if `conflicts` is None, adds nothing to them."""
    files = conflicts or member.files
    blockers = [other for other in ahead if overlap(other.files, files)] or ahead
    return QueuePosition(
        member.number,
        0,
        "duplicate" if conflicts is None else "conflicts",
        blocked_by=tuple(other.number for other in blockers),
        files=conflicts or (),
    )


def _unmergeable(evidence: Evidence, member: Member, conflicts: tuple[str, ...] | None) -> Removal:
    if conflicts is None:
        return Removal(member.number, member.commit, "empty")
    history = reversed(evidence.snapshot.history)
    causes = [change for change in history if change.files and overlap(change.files, conflicts)]
    return Removal(member.number, member.commit, "conflict", files=conflicts, clashes_with=tuple(causes[:3]))


def merge_line(evidence: Evidence, base: Base, line: Iterable[Member], most: int) -> Chain:
    """Merge up to `most` members into the base. Stop short at a merge that has not been answered yet."""
    chain, last = Chain(), Prefix(base, (), base.tree)
    for member in line:
        ahead = last.members
        if len(ahead) >= most or (ahead and (member.alone or ahead[0].alone)):
            break
        if not (merged := evidence.merge(base.commit, (*(other.commit for other in ahead), member.commit))):
            break
        if merged.tree and merged.tree != last.tree:
            chain.prefixes.append(last := Prefix(base, (*ahead, member), merged.tree))
        elif not (by_itself := evidence.merge(base.commit, (member.commit,))):
            break
        elif by_itself.tree and by_itself.tree != base.tree:
            chain.skipped[member.number] = _misfit(member, ahead, None if merged.tree else merged.conflicts)
        else:
            conflicts = None if by_itself.tree else by_itself.conflicts
            chain.removals.append(_unmergeable(evidence, member, conflicts))
    return chain
