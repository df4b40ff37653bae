"""Removes old data. One replica prunes the database for all, and each prunes the clones on its own disk."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import structlog
from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.git import GitError, caches
from bot.service.app import old_rows
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.service.runtime.context import Clock
from bot.store.database import Database
from bot.store.work_queue import Key
from bot.text.restores import NOT_COMPARED

log = structlog.get_logger()
EVERY_SECONDS = 3600
# A repository that is archived or deleted can never be asked about the runs that a restore left in doubt.
DOUBT_LASTS = timedelta(days=1)
# SQLite has one writer, so deliveries get their turn between two batches.
_BETWEEN_BATCHES_SECONDS = 0.02


def _give_up_doubts(connection: Connection, now: datetime) -> None:
    """Cancel the restored runs that could not be compared with GitHub within a day."""
    if (restore := recovery.last(connection)) and now - restore.restored_at > DOUBT_LASTS:
        for id in recovery.doubted(connection):
            run_store.cancel(connection, id, NOT_COMPARED)


async def _walk(
    db: Database, what: str, step: Callable[[Connection, datetime, int], old_rows.Pruned], before: datetime
) -> None:
    """Call `step` until it has no more rows to delete."""
    removed, after = 0, 0
    while True:
        batch = await db.run(step, before, after)
        removed += batch.removed
        if batch.go_on_after is None:
            break
        after = batch.go_on_after
        await asyncio.sleep(_BETWEEN_BATCHES_SECONDS)
    if removed:
        log.info("pruned", what=what, removed=removed)


async def prune(db: Database, config: ServerConfig, clock: Clock, _key: Key) -> float:
    """Delete the rows that are past their retention, and return the seconds until this is due again."""
    now = clock()
    await db.run(_give_up_doubts, now)
    await _walk(db, "deliveries", old_rows.deliveries, now - config.keep_deliveries)
    # A copy is brought up to date with the deliveries since it was made, so it must not outlast them.
    await _walk(db, "timelines", old_rows.timeline_copies, now - config.keep_deliveries)
    if config.keep_history:
        for what, step in old_rows.HISTORY.items():
            await _walk(db, what, step, now - max(config.keep_history, config.keep_runs))
    return EVERY_SECONDS


def prune_disk(data_dir: Path, keep: timedelta) -> int:
    before = time.time() - keep.total_seconds()
    return (
        caches.prune_locked(data_dir / "mirrors", before)
        + caches.prune_clones(data_dir / "clones", before)
        + caches.prune_clones(data_dir / "jobs" / "sources", before)
    )


async def keep_pruning_disk(config: ServerConfig, settings: Settings) -> None:
    """Remove unused clones every hour, until cancelled."""
    while True:
        try:
            removed = await asyncio.to_thread(prune_disk, settings.data_dir, config.keep_clones)
        except (OSError, GitError) as error:
            log.warning("cannot prune the clones", error=str(error))
        else:
            if removed:
                log.info("pruned", what="clones", removed=removed)
        await asyncio.sleep(EVERY_SECONDS)
