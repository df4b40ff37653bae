"""Follows a landing through GitHub's own merge queue."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.github import inspection, merge_queue
from bot.model.controls import AuditEntry
from bot.model.pulls import Pull
from bot.model.records import Landing
from bot.policy.lag import ApiLag
from bot.policy.landing.merge_groups import LAG, next_move, unrequired
from bot.policy.queue.queueing import queue_jobs
from bot.service.controls import modes, pauses
from bot.service.pulls import landings
from bot.service.pulls.snapshot import Evaluation
from bot.service.runtime.context import RepoContext, RepoContexts
from bot.store import audit, repos, work_queue
from bot.store.database import Database
from bot.text.queue import outside as text


async def objection(context: RepoContext, seen: Evaluation) -> str:
    """Say why the pull request must not join: GitHub waits only for the checks that the branch requires."""
    rules, pull = seen.rulebook.rules, seen.snapshot.pull
    jobs = [one.name for one in seen.plan.gates if one.required and one.name in queue_jobs(rules)]
    if not (pull.has_merge_queue and rules.land.via != "mirror" and (jobs or rules.land.queue.checks)):
        return ""
    required = await inspection.required_checks(context.client, seen.snapshot.repo.name, pull.base)
    missing = unrequired(rules, jobs, required)
    return text.not_required(missing) if missing else ""


def wake_if_paused(connection: Connection, repo_id: int) -> None:
    """During a pause, have the pull requests taken out that GitHub would go on to merge."""
    enqueued = landings.in_state(connection, repo_id, ["enqueued"])
    for number, _ in enqueued if enqueued and pauses.stopping(connection, repo_id, "landing") else ():
        work_queue.make_due(connection, work_queue.Key("pull", repo_id, number))


def _store(connection: Connection, repo_id: int, number: int, landing: Landing) -> None:
    landings.report(connection, repo_id, number, landing)
    if landing.state == "wanted":
        work_queue.make_due(connection, work_queue.Key("land", repo_id))


async def _take_out(context: RepoContext, pull: Pull, why: str) -> bool:
    """Take a pull request out, and audit that. False if it had left already."""
    if not await merge_queue.dequeue(context.client, pull):
        return False
    entry = AuditEntry(context.now(), "dequeue", "", context.known.id, pull.number, pull.head, pull.base, why)
    await context.db.run(audit.add, entry)
    return True


async def _dequeue(context: RepoContext, pull: Pull, is_ready: bool) -> bool:
    with context.only_if_live("landing"):
        return await _take_out(context, pull, text.taken_out(is_ready))


async def take_out_for_pause(context: RepoContext, number: int) -> None:
    """Take out what the bot added, while the repository is paused and so no reconcile would notice a stop."""
    db, repo_id = context.db, context.known.id
    for landing in await db.run(landings.for_pull, repo_id, number):
        if landing.state == "enqueued":
            repo, pull = await context.reader.pull(number)
            if repo.id == repo_id and await _dequeue(context, pull, is_ready=True):
                await db.run(_store, repo_id, number, replace(landing, state="wanted"))


def has_entries(connection: Connection, repo_id: int) -> bool:
    return bool(landings.in_state(connection, repo_id, ["enqueued"]))


async def take_all_out(context: RepoContext) -> None:
    """Take out what the bot added while landing was live, since a hold could no longer stop it."""
    db, repo_id = context.db, context.known.id
    for number, landing in await db.run(landings.in_state, repo_id, ["enqueued"]):
        repo, pull = await context.reader.pull(number)
        if repo.id != repo_id:
            return
        left = replace(landing, state="withdrawn", at=context.now())
        if (pull.head, pull.base) == (landing.commit, landing.base):
            if pull.state == "merged":
                left = replace(left, state="landed", landed_as=pull.merge_commit)
            elif pull.state == "open":
                with modes.allow_withdrawal(repo_id):
                    await _take_out(context, pull, text.TAKEN_OUT_NOT_LIVE)
        await db.run(_store, repo_id, number, left)


async def leave_while_off(db: Database, contexts: RepoContexts, key: work_queue.Key) -> None:
    """Take out what the bot added, for a repository whose features are all off."""
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return
    if await db.run(has_entries, known.id):
        await take_all_out(await contexts.open(known))


async def follow(context: RepoContext, seen: Evaluation, lag: ApiLag) -> float | None:
    """Take a pull request out that may no longer land, and store how its stay ended.

    It runs in the reconcile, and returns the seconds until it must be looked at again, if it must.
    """
    snapshot, db, repo_id, again_in = seen.snapshot, context.db, context.known.id, None
    pull, is_live = snapshot.pull, seen.modes.is_live("landing")
    for landing in snapshot.records.landings if is_live else ():
        if not (landing.state == "enqueued" or pull.in_merge_queue):
            continue
        is_paused = bool(await db.run(pauses.stopping, repo_id, "landing"))
        move = next_move(snapshot, landing, seen.plan.ready, is_paused)
        if move.dequeue and not await _dequeue(context, pull, seen.plan.ready):
            # It may have been merged, which the next read shows.
            return LAG.total_seconds()
        if move.landing and (move.dequeue or not lag):
            await db.run(_store, repo_id, pull.number, move.landing)
        again_in = move.again_in or again_in
    return again_in
