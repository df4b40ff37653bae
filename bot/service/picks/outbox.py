"""Carries out the outbox items that move a branch, and words the answer to each."""

from contextlib import suppress
from datetime import timedelta

import structlog

from bot.git import GitError
from bot.git.fetcher import SlowFetch
from bot.github.errors import Refused
from bot.model.picks import PickRequest
from bot.model.records import OutboxItem, OutboxKind
from bot.model.snapshot import Snapshot
from bot.service.picks import opening, rebasing
from bot.service.picks.commits import CannotPick
from bot.service.runtime.context import RepoContext
from bot.text import picks as text

log = structlog.get_logger()
KINDS: tuple[OutboxKind, ...] = ("revert", "cherry-pick", "rebase", "delete_branch")
GIVE_UP_AFTER = timedelta(days=1)


async def _pick(context: RepoContext, snapshot: Snapshot, request: PickRequest) -> str:
    try:
        return await opening.open_pick(context, snapshot, request)
    except CannotPick as reason:
        return text.not_opened(request, str(reason))
    except Refused as refusal:
        return text.not_opened(request, text.refused(refusal.message))
    except GitError as error:
        if error.is_missing_ref:
            return text.not_opened(request, text.NOT_ON_THE_BRANCH)
        closed = snapshot.pull.last("closed")
        since = max(request.at, closed.at) if closed else request.at
        if isinstance(error, SlowFetch) or context.now() - since < GIVE_UP_AFTER:
            raise
        log.warning("giving up on a pick", kind=request.kind, error=str(error))
        return text.not_opened(request, text.GAVE_UP)


async def carry_out(context: RepoContext, snapshot: Snapshot, item: OutboxItem) -> OutboxItem | None:
    """Do what the item asks, and return the comment that answers it, if any. Raises if worth another try."""
    words = None
    with context.only_if_live(*item.features):
        if item.pick:
            words = await _pick(context, snapshot, item.pick)
        elif item.kind == "delete_branch":
            with suppress(Refused):
                await opening.delete_branch(context, snapshot, item.text)
        elif why := await rebasing.rebase(context, snapshot, item):
            words = text.not_rebased(item.text, why)
    return OutboxItem(f"{item.id}-answer", "comment", words, feature=item.feature) if words else None
