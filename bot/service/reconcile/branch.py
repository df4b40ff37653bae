"""One pass over a default branch: ask for its runs after landing and on schedule, and report them."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.github.check_writer import CheckWriter
from bot.github.errors import GitHubError, RateLimited, Refused
from bot.model.branch import BRANCH_NUMBER
from bot.model.deliveries import Delivery
from bot.model.people import Account, Role
from bot.model.pulls import Repo
from bot.model.runs import Run, RunRequest
from bot.model.writes import write_kind
from bot.policy import branch as branch_policy
from bot.policy.difference import check_writes
from bot.service.controls import modes
from bot.service.reconcile import restored_branch
from bot.service.runs import branch_decisions, schedules
from bot.service.runs import store as run_store
from bot.service.runtime import metrics
from bot.service.runtime.context import RepoContext, Service
from bot.service.runtime.rules import Rulebook, rules_in_force
from bot.service.runtime.workers import TryAgain
from bot.service.shadow import branch as shadow_branch
from bot.store import repos
from bot.store.queue import Key
from bot.store.repos import KnownRepo

log = structlog.get_logger()


def _add(connection: Connection, requests: Iterable[RunRequest], repo_id: int, now: datetime) -> None:
    for request in requests:
        run_store.add(connection, request, repo_id, None, now)


def _ask_for_runs(
    connection: Connection, known: KnownRepo, repo: Repo, rules: Rules, now: datetime
) -> datetime | None:
    """A slot's runs and its mark go in one transaction, so no crash repeats or loses it. Gives the next."""
    jobs, stored = rules.all_jobs, schedules.marks(connection, repo.id)
    marks = {id: max(at, known.live_since) for id, at in stored.items()}
    live = [run for run in run_store.unreported_on_branch(connection, repo.id) if run.state != "done"]
    timetable = branch_policy.on_schedule(repo, jobs, marks, live, now)
    on_tip = run_store.on_branch_commit(connection, repo.id, repo.default_commit)
    _add(connection, [*branch_policy.after_landing(repo, jobs, on_tip), *timetable.requests], repo.id, now)
    if timetable.marks != stored:
        schedules.set_marks(connection, repo.id, timetable.marks)
    return timetable.next_slot


async def _may_test(visit: RepoContext, rules: Rules, press: Delivery) -> bool:
    if not (press.sender_id and press.sender):
        return False
    account = Account(press.sender_id, press.sender)
    if account.is_app:
        apps = {login.lower(): rights for login, rights in rules.trust.apps.items()}
        return "test" in apps.get(account.login.lower(), ())
    for entry in rules.who_may("test"):
        if "/" in entry:
            if await visit.reader.is_member(account, entry):
                return True
        elif await visit.reader.role(account) >= Role[entry.upper()]:
            return True
    return False


def _take_press(connection: Connection, repo_id: int, press: Delivery, allowed: bool, now: datetime) -> None:
    branch_decisions.add_press(connection, repo_id, press, "accepted" if allowed else "refused")
    if allowed:
        on_commit = (
            run_store.on_branch_commit(connection, repo_id, press.commit) if allowed and press.commit else ()
        )
        _add(connection, branch_policy.again(on_commit, press.subject, press.id), repo_id, now)


async def _report_commit(visit: RepoContext, repo: Repo, commit: str, changed: list[Run]) -> None:
    service = visit.service
    on_commit = await service.db.run(run_store.on_branch_commit, repo.id, commit)
    names = {branch_policy.check_name(run) for run in changed}
    checks = branch_policy.checks(on_commit, names, service.settings.public_url)
    writer = CheckWriter(visit.client, repo.name)
    for write in check_writes(checks, BRANCH_NUMBER, commit, await visit.reader.checks(commit)):
        try:
            await writer.put(write)
        except Refused as refusal:
            # The commit is gone for good, as after a force-push; the run's page still has the result.
            if refusal.status != 422:
                raise
            log.warning("GitHub refused a check", commit=commit, error=str(refusal))
        metrics.WRITES.labels(write_kind(write)).inc()
    await service.db.run(run_store.mark_reported, [run.request.id for run in changed if run.state == "done"])


async def _report(visit: RepoContext, repo: Repo) -> list[str]:
    """One commit's trouble does not keep the others from being reported. Gives what failed."""
    by_commit: dict[str, list[Run]] = {}
    for run in await visit.service.db.run(run_store.unreported_on_branch, repo.id):
        by_commit.setdefault(run.request.commit, []).append(run)
    failures = []
    for commit, changed in by_commit.items():
        try:
            await _report_commit(visit, repo, commit, changed)
        except RateLimited:
            raise
        except GitHubError as error:
            failures.append(f"checks on {commit[:12]}: {error}")
    return failures


async def _run_and_report(
    visit: RepoContext, repo: Repo, book: Rulebook, known: KnownRepo
) -> datetime | None:
    """Gives the next slot of a schedule."""
    service, db, next_slot = visit.service, visit.service.db, None
    # Even under broken rules: else a restored run that has long ended would be reported as live.
    await restored_branch.compare(visit, repo, book.rules)
    if not book.problems:
        next_slot = await db.run(_ask_for_runs, known, repo, book.rules, service.now())
    for press in await db.run(branch_decisions.new_presses, repo.id, visit.app_id):
        counts = not book.problems and press.received_at >= known.live_since
        allowed = counts and await _may_test(visit, book.rules, press)
        await db.run(_take_press, repo.id, press, allowed, service.now())
    service.wake_workers()
    if failures := await _report(visit, repo):
        raise TryAgain("; ".join(failures))
    return next_slot


async def reconcile_branch(service: Service, key: Key) -> float | None:
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    if (standing := await modes.modes_of(service, known)).mode("jobs") == "off":
        return None
    visit = await service.visit(known)
    repo = await visit.reader.repo()
    if repo.id != known.id or repo.archived or not repo.default_commit:
        return None
    book = await rules_in_force(visit, repo)
    if standing.is_live("jobs"):
        known = replace(known, live_since=standing.since("jobs", known.live_since))
        with modes.only_if_live(service, known.id, "jobs"):
            next_slot = await _run_and_report(visit, repo, book, known)
    else:
        next_slot = await shadow_branch.observe(visit, repo, book, standing)
    return None if next_slot is None else max(0, (next_slot - service.now()).total_seconds())
