"""The work of kind `culprits`: opens a hunt when a job turns red, and takes each open one a step on.

It writes nothing to GitHub. A step is one transaction, which also queues the check, comment and revert.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.config.mirror.schema import EXPORT_BRANCHES
from bot.config.rules.schema import Rules
from bot.config.server.schema import ServerConfig
from bot.git import GitError, Repository
from bot.github.commit_pulls import merged_with
from bot.model.culprits import Hunt, HuntFinding
from bot.model.digests import digest
from bot.model.pulls import Repo
from bot.model.records import OutboxItem
from bot.model.runs import Run
from bot.policy.culprits.breakages import Breakage, JobHealth, job_health, repeats
from bot.policy.culprits.hunts import HuntPlan, HuntSnapshot, decide_hunt, is_wanted
from bot.policy.runs.jobs import passed
from bot.service.controls.modes import ModeControl
from bot.service.culprits import store
from bot.service.picks.requests import request_revert
from bot.service.pulls import records
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.service.runtime.context import Clock, RepoContext, RepoContexts
from bot.service.runtime.rules import rules_in_force
from bot.service.runtime.wakeup import Wakeup
from bot.store import repos, work_queue
from bot.store.database import Database
from bot.store.work_queue import Key
from bot.text import culprits as text

MAX_COMMITS = 1000
FAILURES_RECALLED = timedelta(days=7)
FLAKES_RECALLED = timedelta(days=30)
# A pass wakes nothing, so that a green branch costs nothing. This is how soon a hunt notices one.
POLL_SECONDS = 120.0


@dataclass(frozen=True)
class _Survey:
    """What there is to do, as far as the database can tell."""

    new: list[Breakage]
    ready: list[Hunt]
    is_waiting: bool


def _health(connection: Connection, red: Run, hunts: list[Hunt]) -> JobHealth:
    return job_health(store.history(connection, red.repo_id, red.request), hunts)


def _explain_repeats(connection: Connection, red: Run, hunts: list[Hunt]) -> JobHealth:
    """Show what was found on each later run with the same failure, and return how the job stands.

    People look at the tip, and the next night's check replaces this one's on an unchanged commit.
    """
    found = job_health(history := store.history(connection, red.repo_id, red.request), hunts)
    # Where a job has been broken twice, a run shows the newer finding.
    shown = {
        run.request.id: (run, hunt.finding)
        for hunt in sorted(hunts, key=lambda hunt: bool(hunt.known))
        for run in repeats(history, found.red_runs, hunt)
    }
    for run, finding in shown.values():
        if finding.ending not in (None, "stopped", "mended"):
            store.show(connection, run, finding)
    return found


def _follows_a_failure(connection: Connection, red: Run) -> bool:
    """Tell a job that only reports its needs' failure, with `if: always()`. The need has its own hunt."""
    return not all(map(passed, run_store.by_id(connection, [id for _, id in red.request.needs]).values()))


def _survey(connection: Connection, repo_id: int, now: datetime) -> _Survey:
    """List the new breakages and the hunts that can go on. Stops the runs of a hunt whose job is mended."""
    hunts, restore = store.recent(connection, repo_id), recovery.last(connection)
    # What failed before a restore may have been hunted since the backup.
    since = max(now - FAILURES_RECALLED, restore.restored_at) if restore else now - FAILURES_RECALLED
    failures = store.failures_since(connection, repo_id, since)
    by_series = {store.series_of(run.request): run for run in failures}
    healths = [_explain_repeats(connection, run, hunts) for run in by_series.values()]
    new = [one for each in healths for one in each.new if (one.red.ended_at or now) >= since]
    new = [one for one in new if not _follows_a_failure(connection, one.red)]
    going, ready, taken = [hunt for hunt in hunts if not hunt.ended_at], [], set()
    for hunt in going:
        red = run_store.find(connection, hunt.red_run)
        live = [run for run in run_store.of_hunt(connection, hunt.id) if run.state != "done"]
        if red is None or (restore and hunt.started_at < restore.restored_at):
            # Its check may already show how it ended, so that is left as it is.
            store.end(connection, hunt, replace(hunt.finding, ending="stopped"), now)
        elif live and hunt.red_run not in _health(connection, red, hunts).red_runs:
            for run in live:
                run_store.cancel(connection, run.request.id, text.NO_LONGER_NEEDED)
            work_queue.make_due(connection, Key("runs"))
        elif not live and hunt.red_commit not in taken:
            ready.append(hunt)
        # Jobs that broke together take turns, since the first one's culprit is where the others look first.
        taken.add(hunt.red_commit)
    return _Survey(new, ready, bool(going) or any(one.is_unsettled for one in healths))


def _first_parents(git: Repository, red: str, green: str) -> list[list[str]]:
    """List the commits from `green` to `red`, each with its tree. Nothing if no first parents join them."""
    listed = git.line("log", "--first-parent", f"--max-count={MAX_COMMITS + 1}", "--format=%H %T", red)
    line = [row.split() for row in listed.split("\n")]
    commits = [commit for commit, _ in line]
    green = green or "".join(commits[1:2])
    return line[commits.index(green) :: -1] if green in commits else []


async def _open(context: RepoContext, repo: Repo, breakage: Breakage) -> None:
    asked = breakage.red.request
    try:
        line = await context.with_commits(
            repo, [asked.commit], lambda git: _first_parents(git, asked.commit, breakage.green)
        )
    except GitError as error:
        if not error.is_missing_ref:
            raise
        line = []
    commits, trees = tuple(commit for commit, _ in line), tuple(tree for _, tree in line)
    finding = HuntFinding(
        None, commits[0] if commits else breakage.green, asked.commit, max(0, len(line) - 1)
    )
    hunt = Hunt(
        digest("hunt", asked.id), asked.job, asked.base, asked.id, asked.commit, commits, trees,
        context.now(), finding, known=breakage.known,
    )  # fmt: skip
    await context.db.run(store.add, repo.id, hunt)


def _decide(
    connection: Connection, hunt: Hunt, rules: Rules, config: ServerConfig, now: datetime
) -> tuple[Run, HuntPlan]:
    red = run_store.by_id(connection, [hunt.red_run])[hunt.red_run]
    if (needs := store.needs_of(connection, red.request)) is None or not hunt.commits:
        return red, HuntPlan(replace(hunt.finding, ending="history"))
    hunts, history = (
        store.recent(connection, red.repo_id),
        store.history(connection, red.repo_id, red.request),
    )
    snapshot = HuntSnapshot(
        hunt,
        red,
        needs,
        run_store.of_hunt(connection, hunt.id),
        history,
        store.on_trees(connection, red.repo_id, hunt.job, hunt.trees),
        [other for other in hunts if now - other.started_at < FLAKES_RECALLED],
        run_store.parts_of(connection, [hunt.red_run]),
        {one.named(name).name: one.chips for name, one in config.accelerators.items()},
    )
    return red, decide_hunt(snapshot, rules, hunt.red_run in job_health(history, hunts).red_runs)


async def _pull_of(context: RepoContext, repo: Repo, branch: str, commit: str) -> int | None:
    """Find the one pull request that brought a commit. The mirror's export is nobody's change."""
    numbers = await context.db.run(store.landed_with, repo.id, branch, commit)
    if not numbers:
        merged = await merged_with(context.client, repo.name, commit, branch)
        numbers = [number for number, head in merged.items() if not head.startswith(EXPORT_BRANCHES)]
    return numbers[0] if len(numbers) == 1 else None


async def _step(context: RepoContext, repo: Repo, rules: Rules, hunt: Hunt, can_revert: bool) -> None:
    now = context.now()
    red, plan = await context.db.run(_decide, hunt, rules, context.config, now)
    finding = plan.finding
    if finding.ending == "found" and (pull := await _pull_of(context, repo, hunt.branch, finding.fails)):
        finding = replace(finding, pull=pull, is_reverting=rules.culprits.revert and can_revert)

    def carry_out(connection: Connection) -> None:
        for request in plan.runs:
            run_store.add(connection, request, repo.id, None, now)
        if finding.ending:
            store.end(connection, hunt, finding, now)
            store.show(connection, red, finding)
            work_queue.make_due(connection, Key("notify"))
        else:
            store.show(connection, red, hunt.finding)
        if finding.pull:
            page = f"{context.public_url}/runs/{hunt.red_run}" if context.public_url else None
            words = text.comment(finding, red.check_name, hunt.branch, page, can_revert)
            # Whatever else the commit broke, its pull request is told once.
            id = digest("culprit", repo.id, finding.pull, finding.fails)
            records.send(
                connection, repo.id, finding.pull, "", OutboxItem(id, "comment", words, feature="jobs"), now
            )
            if finding.is_reverting:
                reason = text.revert_reason(red.check_name, hunt.branch)
                request_revert(connection, repo.id, finding.pull, id, reason, now)

    await context.db.run(carry_out)
    context.wake_workers()


async def hunt_culprits(
    db: Database,
    contexts: RepoContexts,
    mode_control: ModeControl,
    clock: Clock,
    wake_workers: Wakeup,
    key: Key,
) -> float | None:
    """Take a repository's hunts on. Returns the seconds until this is due again, if it is."""
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return None
    if not (modes := await mode_control.read(known)).is_live("jobs"):
        return None
    survey = await db.run(_survey, known.id, clock())
    wake_workers()
    if survey.new or survey.ready:
        context = await contexts.open(known)
        repo = await context.reader.repo()
        if repo.id != known.id or repo.archived:
            return None
        if (rulebook := await rules_in_force(context, repo)).problems:
            return POLL_SECONDS
        rules = rulebook.rules
        can_revert = modes.is_live("landing")
        for hunt in survey.ready:
            await _step(context, repo, rules, hunt, can_revert)
        wanted = [one for one in survey.new if is_wanted(rules, one.red.request.job)]
        for breakage in wanted:
            await _open(context, repo, breakage)
        if wanted or survey.ready:
            return 0
    return POLL_SECONDS if survey.is_waiting else None
