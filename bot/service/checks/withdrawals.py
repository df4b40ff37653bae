"""Withdraws a pull request's green checks when no plan can be made: it is unreadable, or the bot is off."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import structlog
from sqlalchemy import Connection

from bot.config.rules.features import WITH_CHECKS
from bot.github import check_runs
from bot.github.check_writer import CheckWriter
from bot.github.errors import GitHubError, Gone, OverLimit, RateLimited, Refused
from bot.model.pulls import ReportedCheck
from bot.model.verdicts import Verdicts
from bot.policy.checks import passes
from bot.policy.difference import put_check
from bot.service.checks import store as verdict_store
from bot.service.checks.pacing import make_due_paced
from bot.service.controls import mode_store, modes
from bot.service.pulls import store as pull_store
from bot.service.runtime import metrics
from bot.service.runtime.context import RepoContext, RepoContexts
from bot.store import deliveries, repos
from bot.store.database import Database
from bot.store.work_queue import Key
from bot.store.work_queue.failures import failures_in_a_row
from bot.text import passes as text
from bot.text.gates import Words

log = structlog.get_logger()
# A pass outlasts this many failed reads in a row, which the queue's back-off spreads over about 4 seconds.
TOLERATED_FAILURES = 3
# It outlasts no failed read that takes longer than this, and no wait for a rate limit that does.
TOLERATED_SECONDS = 10


def _last_known(connection: Connection, key: Key) -> Verdicts | None:
    """Return the verdicts for the last known head, or None if no check there can need withdrawing."""
    repo_id, number = key.repo_id, key.pull
    stored, seen = (
        verdict_store.find(connection, repo_id, number),
        pull_store.find(connection, repo_id, number),
    )
    writes_checks = any(map(mode_store.find(connection, repo_id).is_live, WITH_CHECKS))
    if not writes_checks and not verdict_store.that_may_show_a_pass(connection, repo_id, number):
        return None
    announced = deliveries.last_head(connection, repo_id, number)
    if stored is None or not stored.commit:
        return Verdicts(number, (seen.head if seen else announced) or "", state="undecided")
    if stored.state == "withdrawn" and announced in (None, stored.commit):
        # Where it keeps others waiting, it is still worth a call to learn whether it has been closed.
        return stored if len(verdict_store.on_commit(connection, repo_id, stored.commit)) > 1 else None
    return stored


def _store(connection: Connection, repo_id: int, before: Verdicts, now: Verdicts) -> None:
    """Store the new verdicts, after which no other pull request on the commit reports a pass."""
    verdict_store.on_commit(connection, repo_id, now.commit)
    verdict_store.put(connection, repo_id, now, rights_read_at=None)
    if before.commit and before.commit != now.commit:
        verdict_store.wake_others(connection, repo_id, now.pull, before.commit)


async def _as_of_now(context: RepoContext, known: Verdicts) -> Verdicts:
    """Move the verdicts to the present head, if REST can say what that is."""
    try:
        head = await check_runs.pull_head(context.client, context.known.name, known.pull)
    except GitHubError:
        return known
    if head.repo_id != context.known.id:
        raise Gone(f"the name {context.known.name} has passed to another repository")
    commit = head.commit if head.is_open else ""
    return known if commit == known.commit else Verdicts(known.pull, commit, state="undecided")


async def _replace_passes(context: RepoContext, known: Verdicts, commit: str, words: Words) -> None:
    """Replace our green checks on a commit. If GitHub cannot list them, go by the stored verdicts."""
    stored, failures = known.checks if commit == known.commit else {}, []
    reported: Iterable[ReportedCheck] = ()
    try:
        reported = await check_runs.own_checks(context.client, context.known.name, commit, context.app_id)
    except GitHubError as error:
        failures.append(error)
    writer = CheckWriter(context.client, context.known.name)
    for name in passes.possible_passes(reported, stored):
        check = (passes.cancelled if words == text.NOT_LIVE else passes.waiting)(name, words)
        try:
            with modes.allow_withdrawal(context.known.id):
                await writer.put(put_check(passes.CheckReport(check, None, True), known.pull, commit))
        except GitHubError as error:
            failures.append(error)
        else:
            metrics.WRITES.labels("PutCheck").inc()
            log.warning("withdrew a passed check", check=name, commit=commit, why=words[0])
    if failures:
        raise failures[-1]


async def withdraw_passes(context: RepoContext, key: Key, words: Words) -> None:
    """Replace each green check of ours on the pull request's head. Once done, this costs no more calls."""
    db = context.db
    if (before := await db.run(_last_known, key)) is None:
        return
    known = await _as_of_now(context, before)
    if known.commit and known.state != "withdrawn":
        await db.run(_store, key.repo_id, before, known := replace(known, state="withdrawing"))
        for commit in filter(None, (known.commit, known.queue_commit)):
            await _replace_passes(context, known, commit, words)
    await db.run(_store, key.repo_id, before, Verdicts(key.pull, known.commit, state="withdrawn"))


async def _is_brief(db: Database, key: Key, error: Exception, seconds: float) -> bool:
    if isinstance(error, OverLimit | Gone):
        return False
    if seconds + (error.seconds if isinstance(error, RateLimited) else 0) > TOLERATED_SECONDS:
        return False
    return await db.run(failures_in_a_row, key) < TOLERATED_FAILURES


async def after_failed_read(context: RepoContext, key: Key, error: Exception, seconds: float) -> None:
    """Withdraw the green checks of a pull request that could not be read, unless that may be brief.

    What could not be read may include a hold, which must not stay hidden behind a green check.
    """
    if await _is_brief(context.db, key, error, seconds):
        return
    if not isinstance(error, Gone):
        await withdraw_passes(
            context, key, text.OVER_LIMIT if isinstance(error, OverLimit) else text.UNREADABLE
        )
    elif await context.db.run(verdict_store.that_may_show_a_pass, key.repo_id, key.pull):
        # An archived or deleted repository takes no writes, and nothing can be merged there.
        with suppress(Gone, Refused):
            await withdraw_passes(context, key, text.UNREADABLE)


def _make_due(connection: Connection, repo_id: int) -> None:
    make_due_paced(connection, repo_id, verdict_store.that_may_show_a_pass(connection, repo_id))


async def sweep_while_off(db: Database, key: Key) -> None:
    """Make due the pull requests that may still show a green check, though all features are off."""
    await db.run(_make_due, key.repo_id)


async def withdraw_while_off(db: Database, contexts: RepoContexts, key: Key) -> None:
    """Withdraw a pull request's green checks, because all features are off."""
    if known := await db.run(repos.find, key.repo_id):
        await withdraw_passes(await contexts.open(known), key, text.NOT_LIVE)
