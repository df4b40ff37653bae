"""Decides a pull request's side of GitHub's own merge queue: the jobs on its group, and when it must leave.

GitHub builds one group for each entry, with all the entries ahead of it. The group's runs belong to that
entry's pull request, so they stop as any of its runs do.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from bot.config.loader.patterns import name_matches
from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.merge_groups import GroupContents, GroupMember, ListedEntry
from bot.model.plan import Check, Gate
from bot.model.records import Landing
from bot.model.runs import Run, RunRequest
from bot.model.snapshot import QueueEntry, Snapshot
from bot.model.subjects import PullHead
from bot.policy import trust
from bot.policy.checks.passes import is_green, waiting
from bot.policy.ledger import Ledger
from bot.policy.queue import queueing
from bot.policy.runs import jobs, quarantines
from bot.text import gates
from bot.text.queue import outside as text
from bot.text.runs import STOPPED_EARLY, was_stopped_by_operator

MAX_ATTEMPTS = 3
"""How often a job is started on one group, if its runs end without judging the code."""
LAG = timedelta(seconds=30)
"""For this long, GitHub's API may not show a change to its queue."""


@dataclass
class Group:
    """What a pull request's plan wants for its group."""

    member: GroupMember | None = None
    checks: list[Check] = field(default_factory=list)
    """The checks for the group's commit that take the place of the head's."""
    start: list[RunRequest] = field(default_factory=list)
    current: dict[str, Run] = field(default_factory=dict)
    wake_at: datetime | None = None


def contents_of(commit: str, tip: str, listed: Sequence[ListedEntry]) -> GroupContents | None:
    """Work out what a group is made of. None unless its entries lead from the branch's tip to it.

    A gap means that it still has the code of an entry that has left, for which nobody answers.
    """
    by_commit, heads = {one.commit: one for one in listed if one.commit}, []
    while commit != tip:
        if (entry := by_commit.pop(commit, None)) is None:
            return None
        heads.append((entry.number, entry.head))
        commit = entry.built_on
    return GroupContents(tip, tuple(reversed(heads))) if heads else None


def unrequired(rules: Rules, job_names: Collection[str], required: Collection[str]) -> list[str]:
    """Return the jobs and outside checks that GitHub's queue would not wait for, given those it requires."""
    own = [] if rules.land.check in required else [name for name in job_names if name not in required]
    outside = [check.name for check in rules.land.queue.checks]
    return own + [name for name in outside if not any(name_matches([name], one) for one in required)]


def _member(ledger: Ledger, job_gates: Sequence[Gate]) -> GroupMember:
    pull, rules = ledger.pull, jobs.pull_request_jobs(ledger.rules)
    subjects = {grant.subject for grant in ledger.granted("test")}
    granted = list(rules) if "" in subjects else with_needs(rules, sorted(subjects & rules.keys()))
    required = queueing.required_jobs(ledger, job_gates)
    return GroupMember(
        pull.number, pull.head, pull.base, required, tuple(granted), trust.author_trusted(ledger)
    )


def _members(own: GroupMember, contents: GroupContents | None) -> list[GroupMember] | None:
    """Return the group's members, or None while any of them is unknown."""
    if contents is None or contents.heads[-1] != (own.number, own.commit):
        return None
    known = {(one.number, one.commit): one for one in (*contents.members, own) if one.base == own.base}
    return [known[head] for head in contents.heads] if known.keys() >= set(contents.heads) else None


def _gave_no_verdict(run: Run) -> bool:
    """Tell whether a run is worth repeating. Not if the operator or a failed matrix entry stopped it."""
    if was_stopped_by_operator(run):
        return False
    is_interrupted = run.cancelled and not run.cancelled.startswith(STOPPED_EARLY)
    return not jobs.passed(run) and bool(is_interrupted or (run.result and run.result.infrastructure))


def _runs(ledger: Ledger, entry: QueueEntry, job: str) -> list[Run]:
    runs = ledger.snapshot.records.runs
    return [run for run in runs if (run.request.job, run.request.commit) == (job, entry.commit)]


def _next_run(
    ledger: Ledger, name: str, rule: JobRule, members: Sequence[GroupMember], group: Group
) -> Run | None:
    """Ask for the job's next run on the group, if one is due."""
    snapshot, pull, entry = ledger.snapshot, ledger.pull, ledger.snapshot.queue_entry
    assert entry and entry.contents
    runs = _runs(ledger, entry, name)
    if runs and not (_gave_no_verdict(runs[-1]) and len(runs) < MAX_ATTEMPTS):
        return None
    needs = [group.current.get(need) for need in rule.needs]
    if not all(run and run.result and (rule.runs_after_failure or jobs.passed(run)) for run in needs):
        return None
    request = rule.run_request(
        digest(snapshot.repo.id, pull.number, name, entry.commit, len(runs)),
        name,
        PullHead(pull.number),
        commit=entry.commit,
        base=pull.base,
        base_commit=entry.contents.base_commit,
        trusted=all(member.trusted for member in members),
        needs=tuple((need, group.current[need].request.id) for need in rule.needs),
        author=pull.author,
        reusable=not runs,
    )
    # With others in it, neither an untrusted pass nor a cache is the pull request's own.
    request = replace(request, is_of_group=True, heads=entry.contents.heads if members[1:] else ())
    group.start.append(request)
    return Run(request, snapshot.repo.id, pull.number, "queued", snapshot.now)


def _run_jobs(ledger: Ledger, entry: QueueEntry, group: Group, may_start: bool) -> list[Check]:
    """Run the jobs that any member needs, and build every job's check. Returns those that must pass."""
    assert group.member
    rules, members = jobs.pull_request_jobs(ledger.rules), _members(group.member, entry.contents)
    required = [name for name in rules if members is None or any(name in one.jobs for one in members)]
    wanted = with_needs(rules, required)
    if members is None and ledger.pull.in_merge_queue:
        group.wake_at = ledger.snapshot.now + LAG
    for name, rule in rules.items():
        run = next(reversed(_runs(ledger, entry, name)), None)
        ungranted = [one.number for one in members or () if name not in one.granted]
        if name not in wanted:
            group.checks.append(Check(name, "completed", "skipped", *text.NOT_NEEDED_FOR_GROUP))
            continue
        if members and may_start and not ungranted:
            run = _next_run(ledger, name, rule, members, group) or run
        has_ended = run and run.result and not _gave_no_verdict(run)
        may_go_on = not ungranted and (members or ledger.pull.in_merge_queue)
        if run and (has_ended or may_go_on):
            group.current[name] = run
            group.checks.append(jobs.run_check(run, ledger.snapshot.public_url))
        elif ungranted:
            group.checks.append(
                waiting(name, text.group_needs_grant(ungranted, ledger.rules.who_may("test")))
            )
        elif members and rule.needs:
            # GitHub waits until its own timeout for a check that will never end.
            ended = {one.name for one in group.checks if one.status == "completed"}
            words, is_lost = gates.needs_jobs(list(rule.needs)), may_start and ended >= set(rule.needs)
            group.checks.append(
                Check(name, "completed", "failure", *words) if is_lost else waiting(name, words)
            )
        else:
            group.checks.append(waiting(name, text.GROUP_UNKNOWN))
    return [check for check in group.checks if check.name in required]


def _overall(on_head: Check, required: Sequence[Check]) -> list[Check]:
    """Return `land.check` for the group, unless it may say what it says on the head."""
    if failed := [one.name for one in required if one.conclusion and not is_green(one)]:
        return [Check(on_head.name, "completed", "failure", *text.group_failed(failed))]
    if not is_green(on_head):
        return []
    if all(map(is_green, required)):
        return [Check(on_head.name, "completed", "success", *text.GROUP_PASSED)]
    return [waiting(on_head.name, text.GROUP_UNDER_WAY)]


def judge(ledger: Ledger, job_gates: Sequence[Gate], on_head: Sequence[Check], may_start: bool) -> Group:
    """Decide what runs on the pull request's group, and stop what ran on an earlier one."""
    entry, group = ledger.snapshot.queue_entry, Group()
    if entry or ledger.pull.in_merge_queue:
        group.member = _member(ledger, job_gates)
    if entry and ledger.has("jobs"):
        required = _run_jobs(ledger, entry, group, may_start)
        for check in on_head:
            group.checks += _overall(check, required) if check.name == ledger.rules.land.check else ()
        results = ((name, run.result) for name, run in group.current.items())
        group.wake_at = group.wake_at or quarantines.first_expiry(ledger.rules, results)
    kept = {run.request.id for run in group.current.values()}
    for run in ledger.snapshot.records.runs:
        if run.request.is_of_group and run.state != "done" and not (run.cancelled or run.request.id in kept):
            ledger.cancels.setdefault(run.request.id, text.GROUP_GONE)
    return group


@dataclass(frozen=True)
class EntryChange:
    """What to do about one landing that is, or was, in GitHub's queue."""

    landing: Landing | None = None
    """The row to store, if it changes."""
    dequeue: bool = False
    again_in: float | None = None


def next_move(snapshot: Snapshot, landing: Landing, is_ready: bool, is_paused: bool) -> EntryChange:
    """Keep a landing true to GitHub's queue, and that queue true to the pull request's gates."""
    pull, now = snapshot.pull, snapshot.now
    is_head, is_enqueued = (
        (landing.commit, landing.base) == (pull.head, pull.base),
        landing.state == "enqueued",
    )
    withdrawn = replace(landing, state="withdrawn", at=now) if is_enqueued else None
    if is_enqueued and is_head and pull.state == "merged":
        return EntryChange(replace(landing, state="landed", at=now, landed_as=pull.merge_commit))
    if not is_head or pull.state != "open":
        return EntryChange(withdrawn)
    if pull.in_merge_queue:
        # Whatever the row says: the reply to the call that added it may have been lost.
        if not is_ready:
            return EntryChange(withdrawn, dequeue=True)
        if is_paused and is_enqueued:
            return EntryChange(replace(landing, state="wanted"), dequeue=True)
        is_back = landing.state == "failed" and landing.reason == text.DEQUEUED
        return EntryChange(replace(landing, state="enqueued", reason="", at=now) if is_back else None)
    if not is_enqueued:
        return EntryChange()
    if now < landing.at + LAG:
        return EntryChange(again_in=(landing.at + LAG - now).total_seconds())
    return EntryChange(replace(landing, state="failed", reason=text.DEQUEUED, at=now))
