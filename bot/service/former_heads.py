"""Finishing the checks on a head that has been replaced, which the pull request's plan no longer covers."""

from contextlib import suppress

from bot.github.errors import Gone, Refused
from bot.github.writer import Writer
from bot.policy.difference import check_writes
from bot.policy.landing import former_head_checks
from bot.service.context import Visit
from bot.service.troubles import Troubles
from bot.store import former_heads, landings, runs


async def _finish(visit: Visit, number: int, commit: str) -> None:
    db, (repo, pull) = visit.service.db, await visit.reader.pull(number)
    if repo.id != visit.known.id or pull.head == commit:
        return
    # A run's own check is finished with the run's result.
    jobs = {
        run.request.job
        for run in await db.run(runs.for_pull, repo.id, number)
        if run.request.commit == commit
    }
    reported = [check for check in await visit.reader.checks(commit) if check.name not in jobs]
    records = [one for one in await db.run(landings.for_pull, repo.id, number) if one.commit == commit]
    for write in check_writes(former_head_checks(pull, reported, records), number, commit, reported):
        await Writer(visit.client, repo, pull).write(write)


async def finish_checks(visit: Visit, troubles: Troubles) -> None:
    db = visit.service.db
    for number, commit in await db.run(former_heads.waiting, visit.known.id):
        with troubles.step("finishing a former head's checks", pull=number):
            with suppress(Gone, Refused):
                await _finish(visit, number, commit)
            await db.run(former_heads.remove, visit.known.id, number, commit)
