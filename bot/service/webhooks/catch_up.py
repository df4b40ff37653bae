"""Fetches the deliveries that never arrived, since GitHub does not resend them by itself.

A round reads GitHub's record from the newest attempt back to the stored mark, one page at a time.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.github import missed
from bot.github.app import App
from bot.github.errors import RateLimited, Refused, Unavailable
from bot.model.deliveries import Delivery, DeliveryAttempt, Mark
from bot.service.runs import recovery
from bot.service.runtime import metrics
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.service.webhooks.inbox import Inbox
from bot.store import deliveries, repos, work_queue
from bot.store.database import Database
from bot.store.repos import KnownRepo
from bot.store.work_queue import Key

log = structlog.get_logger()
EVERY = timedelta(minutes=5)
# GitHub lists an attempt only once it has ended, so each round reads the last one's again, or this much.
LEAST_OVERLAP = timedelta(minutes=1)
# At the default period, one call a second.
CALLS_A_PERIOD = 300
# With more than this on one page, a sweep of the repository is cheaper than fetching each.
MAX_FETCHED = 10
_FOUND_BY_A_SWEEP = ("pull_request", "pull_request_review", "issue_comment", "push")
_OF_INSTALLATIONS = ("installation", "installation_repositories", "repository")


@dataclass(frozen=True)
class _Lost:
    to_fetch: list[DeliveryAttempt]
    """Oldest first."""
    repos: Mapping[int, KnownRepo]


def _mark(connection: Connection, now: datetime) -> Mark | None:
    """Return how far GitHub's record has been read, or None if we have never had a delivery.

    A database from an older version has no mark, so its newest delivery is the starting point.
    """
    if found := deliveries.catch_up_mark(connection):
        return found
    newest = [delivery.received_at for delivery in deliveries.newest(connection, 1)]
    start = min([now, *newest]).replace(microsecond=0)
    deliveries.set_catch_up_mark(connection, first := Mark(start, start))
    return first if newest else None


def _is_wanted(attempt: DeliveryAttempt, known: KnownRepo | None, restored_at: datetime | None) -> bool:
    """Tell whether a delivery that we have not stored is worth fetching."""
    forgotten = restored_at is not None and attempt.at <= restored_at
    # A restore forgets what did arrive too. A merge group is safe to hear of twice, and a re-run is not.
    if attempt.arrived and not (forgotten and attempt.event == "merge_group"):
        return False
    if attempt.event in _OF_INSTALLATIONS:
        return True
    if known is None:
        return False
    if attempt.action == "rerequested":
        return not forgotten and attempt.at >= known.live_since
    if attempt.event == "pull_request_review_comment":
        return attempt.action == "edited"
    return attempt.event in (*_FOUND_BY_A_SWEEP, "merge_group", "status", "check_run")


def _sort_out(connection: Connection, attempts: Sequence[DeliveryAttempt]) -> _Lost:
    """Choose the lost deliveries to fetch. Where a repository has lost many, queue a sweep instead."""
    arrived = {attempt.guid for attempt in attempts if attempt.arrived}
    firsts = {attempt.guid: replace(attempt, arrived=attempt.guid in arrived) for attempt in attempts}
    have, restore = deliveries.stored(connection, firsts), recovery.last(connection)
    new = [attempt for attempt in reversed(firsts.values()) if attempt.guid not in have]
    known = {id: repo for id in {one.repo_id for one in new} if id and (repo := repos.find(connection, id))}
    restored_at = restore.restored_at if restore else None
    lost = [one for one in new if _is_wanted(one, known.get(one.repo_id or 0), restored_at)]
    counts = Counter(one.repo_id for one in lost if one.event in _FOUND_BY_A_SWEEP)
    swept = {id for id, count in counts.items() if id and count > MAX_FETCHED}
    for repo_id in swept:
        work_queue.make_due(connection, Key("sweep", repo_id))
        work_queue.make_due(connection, Key("pushed", repo_id))
    return _Lost(
        [one for one in lost if not (one.repo_id in swept and one.event in _FOUND_BY_A_SWEEP)], known
    )


def _as_of_now(delivery: Delivery, attempt: DeliveryAttempt, known: KnownRepo | None) -> Delivery:
    """Adapt a delivery that was fetched late to the present.

    A head counts as seen only now. A re-run press or a merge group keeps its own time, so that it cannot
    apply to what came after it. The repository's name and installation may have changed since.
    """
    if delivery.is_rerun or delivery.event == "merge_group":
        delivery = replace(delivery, received_at=attempt.at)
    if known is None or known.id != delivery.repo_id:
        return replace(delivery, repo=None)
    return replace(delivery, repo=known.name, installation=known.installation)


async def _fetch(
    db: Database, app: App, clock: Clock, wake_workers: Wakeup, lost: _Lost
) -> list[DeliveryAttempt]:
    """Fetch and store the lost deliveries. Skip and return those that GitHub cannot give us yet."""
    inbox, unread = Inbox(db, app, wake_workers), []
    for attempt in lost.to_fetch:
        try:
            delivery = await missed.delivery(app.as_app, attempt, clock())
        except RateLimited:
            raise
        except Unavailable as error:
            log.warning("cannot fetch a lost delivery yet", delivery=attempt.guid, error=str(error))
            unread.append(attempt)
            continue
        if delivery and await inbox.accept(
            _as_of_now(delivery, attempt, lost.repos.get(attempt.repo_id or 0))
        ):
            metrics.CAUGHT_UP.inc()
            log.info("caught up", delivery=delivery.id, repo_id=delivery.repo_id, pull=delivery.pull)
    return unread


async def catch_up_deliveries(
    db: Database, config: ServerConfig, app: App, clock: Clock, wake_workers: Wakeup, _key: Key
) -> float:
    """Fetch the lost deliveries on one page of the record. Return the seconds until the next."""
    # Until the App knows itself it cannot tell its own echoes, nor how far its clock is out.
    await app.identify()
    now, every = clock(), min(EVERY, config.sweep_every)
    if (mark := await db.run(_mark, now)) is None:
        return every.total_seconds()
    try:
        page, cursor = await missed.attempts(app.as_app, mark.cursor)
    except Refused:
        # The cursor may have outlived its page.
        await db.run(deliveries.set_catch_up_mark, Mark(mark.floor, mark.read_to))
        raise
    since = max(mark.floor, mark.read_to - max(every, LEAST_OVERLAP))
    lost = await db.run(_sort_out, [attempt for attempt in page if attempt.at >= since])
    unread = await _fetch(db, app, clock, wake_workers, lost)
    began = min([mark.round_began or now, *(attempt.at for attempt in unread)])
    if cursor and page and page[-1].at >= since:
        await db.run(deliveries.set_catch_up_mark, replace(mark, cursor=cursor, round_began=began))
        return every.total_seconds() * (1 + len(lost.to_fetch)) / CALLS_A_PERIOD
    await db.run(deliveries.set_catch_up_mark, Mark(mark.floor, began))
    return every.total_seconds()
