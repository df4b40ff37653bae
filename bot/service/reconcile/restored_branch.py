"""After a restore from a backup: which of the default branch's runs have ended since."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from bot.config.rules.schema import Rules
from bot.model.branch import BRANCH_NUMBER
from bot.model.pulls import Repo, ReportedCheck
from bot.model.restores import STAND_IN, Restore, result_of
from bot.model.runs import Run
from bot.policy import branch as branch_policy
from bot.policy.jobs import run_check
from bot.policy.ledger import digest
from bot.policy.restored import finished, shows_any
from bot.service.runs import branch_decisions, recovery
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContext
from bot.text.restores import FROM_CHECK


def _pending(connection: Connection, repo_id: int) -> tuple[Restore, set[str]] | None:
    """The restore, and the commits that had runs under way in its backup."""
    restore = recovery.last(connection)
    if restore is None or connection.scalar(select(branch_decisions.was_compared(repo_id, restore))):
        return None
    unreported = run_store.unreported_on_branch(connection, repo_id)
    return restore, {run.request.commit for run in unreported if run.state != "done"}


def _compare(
    connection: Connection,
    repo: Repo,
    rules: Rules,
    commit: str,
    reported: Sequence[ReportedCheck],
    public_url: str | None,
    now: datetime,
) -> None:
    known = run_store.on_branch_commit(connection, repo.id, commit)
    owed = branch_policy.after_landing(repo, rules.all_jobs, known) if commit == repo.default_commit else []
    unended = [run for run in known if run.state != "done"]
    renamed: dict[str, str] = {}
    for run in (*unended, *(Run(request, repo.id, None, "queued", now) for request in owed)):
        name, request = branch_policy.check_name(run), run.request
        check = finished(reported, BRANCH_NUMBER, name)
        if not check or not (result := result_of(check.conclusion, FROM_CHECK)):
            continue
        # The check of last night's run is not that of tonight's.
        earlier = [one for one in known if one.result and branch_policy.check_name(one) == name]
        if shows_any(
            check, [replace(run_check(one, public_url), name=name) for one in earlier], BRANCH_NUMBER
        ):
            continue
        if run in unended:
            recovery.end(connection, run, replace(run, result=result), now)
            continue
        renamed[request.id] = STAND_IN + digest(request.id)
        needs = tuple((need, renamed.get(id, id)) for need, id in request.needs)
        request = replace(request, id=renamed[request.id], needs=needs)
        recovery.stand_in(connection, [replace(run, request=request, state="done", result=result)], now)


async def compare(visit: RepoContext, repo: Repo, rules: Rules) -> None:
    """Once after each restore, before the branch is asked for any run."""
    service = visit.service
    if (pending := await service.db.run(_pending, repo.id)) is None:
        return
    restore, commits = pending
    reported = {commit: await visit.reader.checks(commit) for commit in {*commits, repo.default_commit}}

    def store(connection: Connection) -> None:
        now = service.now()
        for commit, checks in reported.items():
            _compare(connection, repo, rules, commit, checks, service.settings.public_url, now)
        for press in branch_decisions.new_presses(connection, repo.id, visit.app_id):
            if press.received_at <= restore.restored_at:
                branch_decisions.add_press(connection, repo.id, press, "forgotten")
        branch_decisions.add_comparison(connection, repo.id, restore, now)

    await service.db.run(store)
