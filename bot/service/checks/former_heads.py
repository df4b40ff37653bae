"""Closes the checks on the commits that a pull request has left, which its plan no longer covers."""

from collections.abc import Awaitable, Callable, Collection, Sequence

from bot.github.errors import Gone, Refused
from bot.model.runs import Run
from bot.model.writes import PutCheck
from bot.policy.checks.former_heads import closing_writes
from bot.service.checks import store as verdict_store
from bot.service.pulls import former_heads
from bot.service.pulls.snapshot import Evaluation
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContext


async def _writes(
    context: RepoContext, seen: Evaluation, commit: str, ended: Sequence[Run], is_marked: bool
) -> list[PutCheck]:
    group = seen.snapshot.queue_entry
    if commit in (seen.snapshot.pull.head, group and group.commit):
        return []
    # If the commit is another open pull request's head, that one's plan covers its checks.
    close_all = is_marked and not await context.db.run(verdict_store.on_commit, context.known.id, commit)
    if not (ended or close_all):
        return []
    try:
        reported = await context.reader.checks(commit)
    except (Gone, Refused):
        # A run's result is worth another try.
        if ended:
            raise
        return []
    return closing_writes(seen.snapshot, seen.rulebook.rules, commit, reported, ended, close_all)


async def close_checks(
    context: RepoContext,
    seen: Evaluation,
    marked: Collection[str],
    write_all: Callable[[list[PutCheck]], Awaitable[bool]],
) -> None:
    """Close the checks on each commit that is `marked` as a former head, or whose run has just ended.

    `write_all` says whether every write succeeded. If not, the next reconcile tries that commit again.
    """
    db, key = context.db, (context.known.id, seen.snapshot.pull.number)
    has_runs = seen.snapshot.records.runs and seen.modes.is_live("jobs")
    unreported = await db.run(run_store.unreported, *key) if has_runs else ()
    for commit in dict.fromkeys([*(run.request.commit for run in unreported), *marked]):
        ended = [run for run in unreported if run.request.commit == commit]
        if not await write_all(await _writes(context, seen, commit, ended, commit in marked)):
            continue
        if ended:
            await db.run(run_store.mark_reported, ended)
        if commit in marked:
            await db.run(former_heads.remove, *key, commit)
