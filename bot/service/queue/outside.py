"""Pushes the candidates that outside systems must test, reads their checks, and removes their branches.

A push is stored before it is made, so that no crash can leave a branch that nothing would remove.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice

import structlog
from sqlalchemy import Connection

from bot.github.errors import Refused
from bot.model.digests import digest
from bot.model.queue.candidate_branches import PREFIX, CandidateBranch
from bot.model.queue.decision import Candidate, QueueRun, WantedRun
from bot.model.runs import RunRequest
from bot.policy.queue import outside
from bot.policy.queue.evidence import is_live
from bot.service.controls import pauses
from bot.service.queue import effects, store
from bot.service.queue.snapshot import Branch, QueueEvaluation
from bot.service.runtime.branches import Branches
from bot.service.runtime.context import RepoContext
from bot.store import candidate_branches
from bot.text.queue import outside as text

log = structlog.get_logger()
POLL_SECONDS = 120.0
"""A check's webhook wakes the queue sooner, unless it is lost or GitHub's API lags behind it."""
MAX_STRAYS = 10


def _awaits_checks(branch: CandidateBranch) -> bool:
    return any(map(is_live, branch.runs))


async def read_checks(branch: Branch) -> None:
    """Store what has been reported on the queue's pushed candidates."""
    context, rules = branch.clone.context, branch.rulebook.rules.land.queue
    for one in await context.db.run(candidate_branches.not_removed, context.known.id) if rules.checks else ():
        if one.base == branch.name and _awaits_checks(one):
            now = outside.with_reports(one, rules, await context.reader.checks(one.commit), context.now())
            if now != one:
                await context.db.run(candidate_branches.save, context.known.id, now)


def _call_off(connection: Connection, repo_id: int, branch: CandidateBranch, ids: Collection[str]) -> None:
    runs = tuple(replace(run, cancelled=True) if run.id in ids else run for run in branch.runs)
    if runs != branch.runs:
        candidate_branches.save(connection, repo_id, replace(branch, runs=runs))


def _announce_push(connection: Connection, repo_id: int, branch: CandidateBranch) -> bool:
    """Store a push that is about to be made. False if a member has left since the snapshot."""
    if effects.who_left(connection, repo_id, branch.base, branch.candidate.heads):
        return False
    candidate_branches.save(connection, repo_id, branch)
    return True


async def _push(
    seen: QueueEvaluation, candidate: Candidate, checks: Sequence[WantedRun], jobs: Sequence[RunRequest]
) -> CandidateBranch | None:
    """Push a candidate for these checks and jobs. If GitHub refuses, each of them has a lost attempt."""
    clone, base, now = seen.branch.clone, seen.branch.name, seen.snapshot.now
    context, repo = clone.context, clone.repo
    attempt = digest([one.key for one in checks], [one.id for one in jobs])
    commit = await clone.squashed(candidate, text.commit_message(base, candidate.numbers, attempt))
    branch = CandidateBranch(
        base,
        commit,
        candidate,
        now,
        f"{repo.url}/commit/{commit}",
        outside.checks_digest(seen.branch.rulebook.rules.land.queue),
        attempt=1 + max((one.attempt for one in seen.pushed), default=0),
    )
    if not await context.db.run(_announce_push, repo.id, branch):
        return None

    def run(job: str, definition: str = "") -> QueueRun:
        where = (candidate.tree, candidate.base, candidate.heads)
        return QueueRun(
            digest(commit, job), job, definition, *where, now, "running", trusted=candidate.trusted
        )

    runs = [run(one.job) for one in checks]
    try:
        with pauses.unless_paused(context.db, repo.id, "landing"):
            # The name is the commit's own, so a branch that is there already is from before a crash.
            await Branches(context, repo).move(branch.name, "", commit)
        branch = replace(branch, is_pushed=True, runs=tuple(runs), is_heard=not checks)
    except Refused as refusal:
        log.warning("GitHub refused a candidate's branch", branch=branch.name, reason=refusal.message)
        reason = text.push_refused(refusal.message)
        runs += [run(one.job, one.definition) for one in jobs]
        failed = tuple(outside.ended(one, outside.lost(reason), now) for one in runs)
        branch = replace(branch, runs=failed, trouble=reason)
    await context.db.run(candidate_branches.save, repo.id, branch)
    return branch


async def publish(seen: QueueEvaluation, requests: Sequence[RunRequest]) -> tuple[list[RunRequest], bool]:
    """Carry out a plan's part in outside systems.

    Returns the requests that can start, each naming a commit that its runner can fetch, and whether GitHub
    has refused a push.
    """
    context, rules = seen.branch.clone.context, seen.branch.rulebook.rules
    for one in filter(_awaits_checks, seen.pushed):
        await context.db.run(_call_off, context.known.id, one, seen.plan.cancel)
    candidates = {wanted.candidate.tree: wanted.candidate for wanted in seen.plan.start}
    ready, jobs, refused = list[RunRequest](), defaultdict[str, list[RunRequest]](list), False
    for request in requests:
        must_be_pushed = request.heads and rules.all_jobs[request.job].is_external
        (jobs[request.tree] if must_be_pushed else ready).append(request)
    for tree, candidate in candidates.items():
        checks = [one for one in seen.plan.start if one.outside_check and one.candidate.tree == tree]
        if not (checks or jobs[tree]):
            continue
        # A job can use a branch that is there. Another push would start every workflow again.
        pushed = [] if checks else await context.db.run(candidate_branches.not_removed, context.known.id)
        there = (one for one in pushed if one.is_pushed and _is_of(one, seen.branch.name, candidate))
        branch = next(there, None) or await _push(seen, candidate, checks, jobs[tree])
        if branch and branch.is_pushed:
            ready += [replace(request, commit=branch.commit) for request in jobs[tree]]
        refused |= bool(branch and not branch.is_pushed)
    return ready, refused


def _is_of(branch: CandidateBranch, base: str, candidate: Candidate) -> bool:
    own = branch.candidate
    return (branch.base, own.base, own.heads) == (base, candidate.base, candidate.heads)


def _sort_out(connection: Connection, repo_id: int) -> tuple[list[CandidateBranch], list[CandidateBranch]]:
    """Return the branches that an outside system still needs, and those to remove now."""
    if not (pushed := candidate_branches.not_removed(connection, repo_id)):
        return [], []
    queues, needed, spare = store.of_repo(connection, repo_id), [], []
    tested = {run.request.commit for run in store.live_runs(connection, repo_id)}
    for one in pushed:
        if one.commit in tested or (one.base in queues and _awaits_checks(one)):
            needed.append(one)
        else:
            _call_off(connection, repo_id, one, [run.id for run in one.runs if is_live(run)])
            spare.append(one)
    return needed, [] if pauses.stopping(connection, repo_id, "landing") else spare


async def remove_branches(context: RepoContext) -> float | None:
    """Remove the branches that nothing needs. Returns the seconds until checks are to be read again."""
    db, repo_id = context.db, context.known.id
    needed, spare = await db.run(_sort_out, repo_id)
    if (
        any(one.is_pushed or not one.trouble for one in spare)
        and (repo := await context.reader.repo()).id == repo_id
    ):
        branches, names = Branches(context, repo), {one.name for one in spare}
        tips = await branches.under(PREFIX)
        # A restored backup, or a deletion that was refused, leaves branches of which there is no record.
        unknown = tips.keys() - names - {one.name for one in needed}
        strays = (name for name in sorted(unknown) if name.endswith(f"/{tips[name][:12]}"))
        with pauses.unless_paused(db, repo_id, "landing"):
            for name in [*sorted(names & tips.keys()), *islice(strays, MAX_STRAYS)]:
                try:
                    await branches.move(name, tips[name], "")
                except Refused as refusal:
                    log.warning("cannot remove a candidate's branch", branch=name, reason=refusal.message)
                    break
    if spare:
        await db.run(candidate_branches.mark_removed, repo_id, [one.commit for one in spare], context.now())
    return POLL_SECONDS if any(map(_awaits_checks, needed)) else None
