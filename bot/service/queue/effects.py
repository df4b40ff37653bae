"""Stores what a queue's plan decided: its runs, its retests, its removals, and why each member waits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from bot.config.rules.jobs import with_needs
from bot.model.controls import AuditEntry
from bot.model.decisions.queue import RetestOwed
from bot.model.digests import digest
from bot.model.queue.decision import Head, QueuePosition, Removal, WantedRun
from bot.model.queue.records import QueueRecord
from bot.model.records import ON_THE_BRANCH, Landing, OutboxItem
from bot.model.refs import HEADS, Ref
from bot.model.runs import RunRequest
from bot.model.subjects import QueueCandidate
from bot.model.turns import Cause
from bot.policy.queue import outside, queueing
from bot.policy.queue.places import to_show
from bot.policy.queue.waits import QueueWait, unrunnable, wait_of
from bot.service.controls import mode_store
from bot.service.controls.modes import NotLive
from bot.service.pulls import landings, queue_line, records
from bot.service.queue import clearance, store
from bot.service.queue.snapshot import QueueEvaluation
from bot.service.runs import store as run_store
from bot.store import audit, decisions, work_queue
from bot.store.work_queue import Key
from bot.text.queue import members as text


def _may_start(seen: QueueEvaluation, wanted: WantedRun) -> bool:
    """Tell whether the job can be run on the candidate, and each of its commits has a grant for that job."""
    jobs, numbers = seen.branch.rulebook.rules.all_jobs, wanted.candidate.numbers
    return not wanted.outside_check and all(
        ticket.granted or wanted.job in with_needs(jobs, [job for job in ticket.jobs if job in jobs])
        for ticket in map(seen.ticket, numbers)
    )


def _is_trusted(seen: QueueEvaluation, wanted: WantedRun) -> bool:
    branch = seen.branch
    if numbers := wanted.candidate.numbers:
        return all(seen.ticket(number).trusted for number in numbers)
    ref = Ref(HEADS + branch.name, branch.tip, on_mainline=branch.name == branch.clone.repo.default_branch)
    return queueing.trusts_base(
        branch.rulebook.rules.all_jobs[wanted.job], ref, map(seen.ticket, seen.members)
    )


async def run_requests(seen: QueueEvaluation) -> list[RunRequest]:
    """Build the requests for the runs that the plan wants."""
    branch, requests = seen.branch, []
    for wanted in (one for one in seen.plan.start if _may_start(seen, one)):
        candidate = wanted.candidate
        steps = await branch.clone.steps(candidate.base, [commit for _, commit in candidate.heads])
        request = branch.rulebook.rules.all_jobs[wanted.job].run_request(
            digest(branch.clone.repo.id, branch.name, wanted.key),
            wanted.job,
            QueueCandidate(),
            commit=steps[-1].commit,
            base=branch.name,
            base_commit=candidate.base,
            trusted=_is_trusted(seen, wanted),
            needs=wanted.needs,
        )
        requests.append(replace(request, heads=candidate.heads, tree=candidate.tree))
    return requests


def who_left(connection: Connection, repo_id: int, base: str, heads: Sequence[Head]) -> list[int]:
    """Return those of a candidate's pull requests that are neither in the queue nor on the branch."""
    found = zip(heads, store.landings_of(connection, repo_id, base, heads), strict=True)
    return [number for (number, _), one in found if one.state not in ("wanted", "started", *ON_THE_BRANCH)]


def cancel_runs_of_leavers(connection: Connection, repo_id: int) -> None:
    """Stop every candidate with a member that has left. This needs neither GitHub nor the git host."""
    for run in store.live_runs(connection, repo_id):
        if left := who_left(connection, repo_id, run.request.base, run.request.heads):
            run_store.cancel(connection, run.request.id, text.member_left(left))
            work_queue.make_due(connection, Key("runs"))


def cancel_all(connection: Connection, repo_id: int, base: str, reason: str) -> None:
    for run in store.live_runs(connection, repo_id):
        if run.request.base == base:
            run_store.cancel(connection, run.request.id, reason)
            work_queue.make_due(connection, Key("runs"))


def keep(connection: Connection, repo_id: int, before: QueueRecord, record: QueueRecord) -> None:
    """Store a queue's record, and tell the operator at once if its branch has broken or been mended."""
    store.save(connection, repo_id, record)
    if text.trouble(before) != text.trouble(record):
        work_queue.make_due(connection, Key("notify"))


def record_after(seen: QueueEvaluation, before: QueueRecord) -> QueueRecord:
    plan = seen.plan
    is_unsettled = plan.base.state == "checking"
    still_red = before.red if is_unsettled else ""
    return replace(
        before,
        decided_at=seen.snapshot.now,
        tip=seen.branch.tip,
        untested=before.untested if is_unsettled else "",
        red=text.red_base(plan.base, seen.branch.tip) if plan.base.state == "red" else still_red,
        base_state=plan.base,
        candidates=plan.candidates,
        positions=plan.positions,
        outside_trouble=outside.trouble(seen.pushed, [member.head for member in seen.snapshot.members]),
    )


def _show_places(connection: Connection, repo_id: int, record: QueueRecord) -> QueueRecord:
    """Choose the places for the status comments, and make the pull requests due whose place is new."""
    decided = {position.number for position in record.positions}
    line = queue_line.present(connection, repo_id, record, record.decided_at)
    shown = to_show(record.shown, [one for one in line if one.number in decided])
    for place in sorted(set(shown) - set(record.shown), key=lambda one: one.place):
        work_queue.make_due(connection, Key("pull", repo_id, place.number))
    return replace(record, shown=shown)


def _wait(seen: QueueEvaluation, position: QueuePosition, refused: Mapping[int, QueueWait]) -> QueueWait:
    head = (position.number, seen.members[position.number].commit)
    if stuck := outside.trouble(seen.pushed, [head]):
        return QueueWait(stuck, Cause.QUEUE_OUTSIDE_TROUBLE)
    return refused.get(position.number) or wait_of(position, seen.plan.base, seen.branch.name)


def enter(
    connection: Connection,
    seen: QueueEvaluation,
    before: QueueRecord,
    requests: Collection[RunRequest],
    pause: str,
) -> QueueRecord:
    """Store all of a plan but its landing and its removals, and return the queue's new record.

    `pause` is the reason, if the queue is paused.
    """
    repo_id, base, plan, now = seen.branch.clone.repo.id, seen.branch.name, seen.plan, seen.snapshot.now
    if not mode_store.find(connection, repo_id).is_live("landing"):
        raise NotLive("landing stopped being live while its queue was decided")
    for id in plan.cancel:
        run_store.cancel(connection, id, text.NO_LONGER_NEEDED)
    for request in requests:
        # Whoever left since the snapshot has woken the queue, which then decides without them.
        if not who_left(connection, repo_id, base, request.heads):
            run_store.add(connection, request, repo_id, None, now)
    first = plan.land and plan.land.numbers[0]
    clearance.take_back(connection, repo_id, {n: one for n, one in seen.members.items() if n != first})
    for failed in plan.retest:
        decisions.add(
            connection, repo_id, failed.number, RetestOwed(seen.failed_runs[failed]).record(None, now)
        )
        work_queue.make_due(connection, Key("pull", repo_id, failed.number))
    refused = unrunnable(seen.snapshot, seen.branch.rulebook.rules)
    for position in plan.positions:
        landing = seen.members[position.number]
        wait = QueueWait(pause, Cause.LANDING_DELAYED) if pause else _wait(seen, position, refused)
        if wait != (landing.reason, landing.cause):
            landings.set_wait_reason(connection, repo_id, position.number, landing, *wait)
    record = replace(record_after(seen, before), unrunnable=next(iter(refused.values()), QueueWait()).reason)
    record = _show_places(connection, repo_id, record)
    keep(connection, repo_id, before, record)
    return record


def remove(
    connection: Connection, repo_id: int, landing: Landing, removal: Removal, comment: str, now: datetime
) -> None:
    """Put a member out of the queue and tell its author, unless it has left or joined anew meanwhile."""
    number, reason = removal.number, text.removal_reason(removal, landing.base)
    (present,) = store.landings_of(connection, repo_id, landing.base, [(number, landing.commit)])
    if (present.state, present.at) != ("wanted", landing.at):
        return
    landings.report(
        connection, repo_id, number, replace(present, state="failed", reason=reason, at=now, removal=removal)
    )
    returns = present.ticket.returns if present.ticket else 0
    id = digest(repo_id, number, "removed", landing.commit, landing.base, landing.at.isoformat(), returns)
    records.add_to_outbox(
        connection, repo_id, number, [OutboxItem(id, "comment", comment, feature="landing")]
    )
    audit.add(
        connection, AuditEntry(now, "dequeue", "", repo_id, number, landing.commit, landing.base, reason)
    )
