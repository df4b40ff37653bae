"""Refuses a pull request that is past a limit. It says so once, and waits for the pull request to change."""

import structlog

from bot.github.reader import PullOverLimit
from bot.github.writer import Writer
from bot.model.writes import PutComment
from bot.service.controls.modes import ModeControl
from bot.service.pulls import store as pull_store
from bot.service.pulls import summary
from bot.service.runtime import timeline_store
from bot.service.runtime.context import Clock, RepoContext, RepoContexts
from bot.service.runtime.timelines import RETRY_REFUSED_AFTER
from bot.service.runtime.workers import Handler
from bot.store import repos
from bot.store.database import Database
from bot.store.work_queue import Key
from bot.text import limits as text
from bot.text.status import STATUS_MARK

log = structlog.get_logger()


async def _announce(context: RepoContext, excess: PullOverLimit) -> None:
    """Rewrite the status comment. If it is buried, post another: the next reconcile deletes the spare one."""
    comments = await context.reader.outer_comments(excess.pull.number)
    ours = (one for one in comments if one.actor and one.actor.login == context.bot_login)
    status = next((one for one in ours if one.text.startswith(STATUS_MARK)), None)
    body = text.over_limit(str(excess))
    if status is None or status.text.split() != body.split():
        with context.only_if_live("status"):
            write = PutComment(body, status.comment_id if status else None)
            await Writer(context.client, excess.repo, excess.pull).write(write)


async def _refuse(
    db: Database,
    contexts: RepoContexts,
    mode_control: ModeControl,
    clock: Clock,
    key: Key,
    excess: PullOverLimit,
) -> float | None:
    reason = str(excess)
    known = await db.run(repos.find, key.repo_id)
    if known is None or known.id != excess.repo.id:
        return None
    context, told = await contexts.open(known), await db.run(pull_store.told_limit, key.repo_id, key.pull)
    is_open = excess.pull.state == "open" and not excess.repo.archived
    if is_open and told != reason:
        log.warning("refusing a pull request that is past a limit", limit=reason)
        if (await mode_control.read(known)).is_live("status"):
            await _announce(context, excess)
            told = reason
    await db.run(pull_store.save_over_limit, key.repo_id, excess.pull, told, clock())
    await db.run(summary.note_refusal, key.repo_id, excess.pull, reason, clock())
    tidied = is_open and await db.run(timeline_store.awaits_retry, key.repo_id, key.pull, context.bot_login)
    return RETRY_REFUSED_AFTER.total_seconds() if tidied else None


def within_limits(
    db: Database, contexts: RepoContexts, mode_control: ModeControl, clock: Clock, handler: Handler
) -> Handler:
    """Wrap a handler so that a pull request past a limit is refused, and the work counts as done."""

    async def refusing(key: Key) -> float | None:
        try:
            return await handler(key)
        except PullOverLimit as excess:
            return await _refuse(db, contexts, mode_control, clock, key, excess)

    return refusing
