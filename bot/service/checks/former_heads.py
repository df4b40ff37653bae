"""Closing the checks on a head that has been replaced, which the pull request's plan no longer covers."""

from bot.github.errors import Gone, Refused
from bot.model.writes import PutCheck
from bot.policy import features
from bot.policy.difference import check_writes
from bot.policy.landing import former_head_checks
from bot.service.checks import store as verdict_store
from bot.service.pulls.snapshot import Evaluation
from bot.service.runtime.context import RepoContext


async def closing_writes(visit: RepoContext, seen: Evaluation, commit: str) -> list[PutCheck]:
    """None where the commit is an open pull request's head, since that one's plan covers its checks."""
    pull, records = seen.snapshot.pull, seen.snapshot.records
    open_there = await visit.service.db.run(verdict_store.on_commit, visit.known.id, commit)
    if commit == pull.head or open_there:
        return []
    try:
        reported = await visit.reader.checks(commit)
    except (Gone, Refused):
        return []
    # A run's own check is closed with the run's result.
    running = {
        run.request.job for run in records.runs if run.request.commit == commit and run.state != "done"
    }
    landings = [one for one in records.landings if one.commit == commit]
    checks = [
        check
        for check in former_head_checks(pull, reported, landings)
        if check.name not in running and seen.standing.is_live(features.of_check(seen.book.rules, check.name))
    ]
    return list(check_writes(checks, pull.number, commit, reported))
