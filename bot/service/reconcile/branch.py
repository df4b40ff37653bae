"""Reconciles branches and tags: stores the runs that `decide_branch` asks for, and writes their checks."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import structlog
from sqlalchemy import Connection, select

from bot.config.rules.schema import Rules
from bot.github.check_writer import CheckWriter
from bot.github.errors import GitHubError, RateLimited, Refused
from bot.model.branch import BRANCH_NUMBER, BranchPlan, BranchSnapshot, RefFacts
from bot.model.controls import AuditEntry
from bot.model.pulls import Repo
from bot.model.refs import ManualStart, SeenRefs
from bot.model.restores import Restore
from bot.model.runs import Run
from bot.model.writes import write_kind
from bot.policy.branches import runs as branch_policy
from bot.policy.branches.decide import decide_branch
from bot.policy.difference import check_writes
from bot.service.controls.modes import ModeControl
from bot.service.culprits.baselines import with_baseline
from bot.service.pulls.facts import answer_about_rights
from bot.service.pulls.memberships import Memberships
from bot.service.queue import store as queue_store
from bot.service.runs import branch_decisions, recovery, refs, schedules, starts
from bot.service.runs import store as run_store
from bot.service.runtime import metrics
from bot.service.runtime.context import RepoContext, RepoContexts
from bot.service.runtime.rules import Rulebook, rules_in_force
from bot.service.runtime.workers import TryAgain
from bot.service.shadow import branch as shadow_branch
from bot.store import audit, repos
from bot.store.database import Database
from bot.store.work_queue import Key

log = structlog.get_logger()
AFTER_BATCH_SECONDS = 2.0


def _unfinished(connection: Connection, repo_id: int) -> tuple[Run, ...]:
    return tuple(run for run in run_store.unreported_on_branch(connection, repo_id) if run.state != "done")


def _pending_restore(connection: Connection, repo: Repo) -> tuple[Restore | None, set[str]]:
    """Return any restore that the branch has yet to catch up on, and the commits whose checks to read."""
    restore = recovery.last(connection)
    if restore is None or connection.scalar(select(branch_decisions.was_compared(repo.id, restore))):
        return None, set()
    return restore, {repo.default_commit, *(run.request.commit for run in _unfinished(connection, repo.id))}


def _refs_to_read(connection: Connection, repo_id: int) -> tuple[SeenRefs, tuple[ManualStart, ...]]:
    return refs.seen(connection, repo_id), starts.waiting(connection, repo_id)


def _with_records(connection: Connection, snapshot: BranchSnapshot, app_id: int) -> BranchSnapshot:
    """Fill in what the database knows of the branch."""
    repo = snapshot.repo
    presses = branch_decisions.new_presses(connection, repo.id, app_id)
    commits = {repo.default_commit, *snapshot.checks, *(press.commit for press in presses if press.commit)}
    return replace(
        snapshot,
        marks=schedules.marks(connection, repo.id),
        unfinished=_unfinished(connection, repo.id),
        runs=tuple(
            run for one in sorted(commits) for run in run_store.on_branch_commit(connection, repo.id, one)
        ),
        presses=presses,
    )


def _decide_and_store(
    connection: Connection, snapshot: BranchSnapshot, rules: Rules, app_id: int
) -> BranchPlan:
    """Decide and store in one transaction, so that no crash repeats or loses a slot or a press."""
    snapshot = _with_records(connection, snapshot, app_id)
    plan, repo_id, now = decide_branch(snapshot, rules), snapshot.repo.id, snapshot.now
    stored = {run.request.id: run for run in snapshot.runs}
    for run in plan.ended:
        recovery.end(connection, stored[run.request.id], run, now)
    recovery.stand_in(connection, plan.stand_ins, now)
    if snapshot.restore:
        branch_decisions.add_comparison(connection, repo_id, snapshot.restore, now)
    for request in plan.runs:
        run_store.add(connection, with_baseline(connection, repo_id, request), repo_id, None, now)
    if plan.marks != snapshot.marks:
        schedules.set_marks(connection, repo_id, plan.marks)
    for press, outcome in plan.presses:
        branch_decisions.add_press(connection, repo_id, press, outcome)
    for start, started in plan.starts:
        starts.settle(connection, repo_id, start, started)
    if plan.seen != snapshot.refs.before:
        refs.set_seen(connection, repo_id, plan.seen)
        if skipped := snapshot.refs.passed_over:
            said = f"{len(skipped):,} refs moved at once, so no job ran on them: {', '.join(skipped)}"
            audit.add(connection, AuditEntry(now, "skip", repo_id=repo_id, subject="jobs", detail=said))
    return plan


async def _request_runs(
    context: RepoContext, memberships: Memberships, repo: Repo, rulebook: Rulebook, live_since: datetime
) -> tuple[BranchPlan, tuple[str, ...]]:
    """Decide and store the plan, reading any rights that it asks about. Also return what could not be read.

    Each round is stored at once, so a right that cannot be read delays only presses and starts by hand.
    """
    restore, commits = await context.db.run(_pending_restore, repo)
    checks = {commit: await context.reader.checks(commit) for commit in commits}
    seen, waiting = await context.db.run(_refs_to_read, repo.id)
    facts = await refs.read(context, repo, rulebook, seen, waiting, live_since)
    snapshot = BranchSnapshot(
        context.now(),
        repo,
        live_since=live_since,
        rules_are_broken=bool(rulebook.problems),
        restore=restore,
        checks=checks,
        public_url=context.public_url,
        refs=facts,
        starts=waiting,
    )
    while (
        plan := await context.db.run(_decide_and_store, snapshot, rulebook.rules, context.app_id)
    ).questions:
        answers = {
            question.key: await answer_about_rights(context, memberships, question)
            for question in plan.questions
        }
        # The first round has dealt with any restore, and with the refs that moved.
        snapshot = replace(
            snapshot,
            now=context.now(),
            restore=None,
            checks={},
            answers={**snapshot.answers, **answers},
            refs=RefFacts(plan.seen, plan.seen, meant=facts.meant, open_branches=facts.open_branches),
            starts=tuple(one for one in snapshot.starts if all(one != done for done, _ in plan.starts)),
        )
    return plan, facts.unread


async def _report_commit(context: RepoContext, repo: Repo, commit: str, changed: Sequence[Run]) -> None:
    on_commit = await context.db.run(run_store.on_branch_commit, repo.id, commit)
    checks = branch_policy.checks(on_commit, {run.check_name for run in changed}, context.public_url)
    writer = CheckWriter(context.client, repo.name)
    for write in check_writes(checks, BRANCH_NUMBER, commit, await context.reader.checks(commit)):
        try:
            await writer.put(write)
        except Refused as refusal:
            # The commit is gone for good, as after a force-push; the run's page still has the result.
            if refusal.status != 422:
                raise
            log.warning("GitHub refused a check", commit=commit, error=str(refusal))
        metrics.WRITES.labels(write_kind(write)).inc()
    await context.db.run(run_store.mark_reported, [run for run in changed if run.state == "done"])


async def _report(context: RepoContext, repo: Repo) -> None:
    """Bring the checks of the branch's runs up to date. A failure on one commit does not stop the others."""
    by_commit: dict[str, list[Run]] = {}
    for run in await context.db.run(run_store.unreported_on_branch, repo.id):
        by_commit.setdefault(run.request.commit, []).append(run)
    failures = []
    for commit, changed in by_commit.items():
        try:
            await _report_commit(context, repo, commit, changed)
        except RateLimited:
            raise
        except GitHubError as error:
            failures.append(f"checks on {commit[:12]}: {error}")
    if failures:
        raise TryAgain("; ".join(failures))


async def reconcile_branch(
    db: Database, contexts: RepoContexts, mode_control: ModeControl, memberships: Memberships, key: Key
) -> float | None:
    """Reconcile one repository's branches and tags, and return the seconds until a schedule is next due."""
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return None
    if (effective := await mode_control.read(known)).mode("jobs") == "off":
        return None
    context = await contexts.open(known)
    if await db.run(queue_store.is_amid_batch, known.id, context.now()):
        # Only the batch's last commit is worth a run after landing, which can then reuse the queue's pass.
        return AFTER_BATCH_SECONDS
    repo = await context.reader.repo()
    if repo.id != known.id or repo.archived or not repo.default_commit:
        return None
    rulebook = await rules_in_force(context, repo)
    if effective.is_live("jobs"):
        with context.only_if_live("jobs"):
            plan, unread = await _request_runs(
                context, memberships, repo, rulebook, effective.since("jobs", known.live_since)
            )
            context.wake_workers()
            await _report(context, repo)
        if unread:
            raise TryAgain("; ".join(unread))
    else:
        plan = await shadow_branch.observe(context, repo, rulebook, effective)
    return None if plan.next_slot is None else max(0, (plan.next_slot - context.now()).total_seconds())
