"""Checks whether this replica could store a delivery right now."""

import asyncio
import tempfile
from pathlib import Path

from bot.config.settings.environment import Settings
from bot.service.runtime.replica import Replica
from bot.store import work_queue
from bot.store.database import Database, StoreError, address

# More than a batch of deliveries adds to the database.
_PROBE_BYTES = 1 << 20


def _folders(settings: Settings) -> set[Path]:
    url = address(settings.database_url)
    beside_database = [Path(url.database).parent] if url.drivername == "sqlite" and url.database else []
    return {settings.data_dir, *beside_database}


def _can_write(folder: Path) -> bool:
    """Tell whether a folder can be written, by writing to it.

    A count of free bytes would miss a quota, a lack of inodes and a read-only mount.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError:
        return False
    return True


async def obstacle(db: Database, settings: Settings, replica: Replica) -> str | None:
    """Return why the replica is not ready, in words that are safe in public, or None if it is ready."""
    if not await asyncio.to_thread(all, map(_can_write, _folders(settings))):
        return "The disk is full, or cannot be written."
    try:
        await db.run_promptly(work_queue.waits)
    except StoreError:
        return "The database does not answer."
    return None if await replica.can_store() else "The database cannot be written."
