"""Where a run's masked log is kept. A log grows, which an object in a store cannot, so it has its own home.

One server keeps each log in the run's folder. Replicas keep it in the journal while it grows, and move it to
the object store when the run ends.
"""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial

from bot.jobs.artifacts.blobs import Blob, in_thread
from bot.jobs.artifacts.folders import JobFiles, RunFolder, run_key
from bot.jobs.artifacts.journal import Journal, SharedJournal, State
from bot.jobs.artifacts.objects import Storage


async def copy_log(log: Blob, folder: RunFolder) -> None:
    """Replace a folder's log with a copy of another."""
    await asyncio.to_thread(folder.log.unlink, missing_ok=True)
    async for chunk in log.chunks():
        await asyncio.to_thread(folder.append_log, chunk)


class Logs:
    """Logs that stay in their runs' folders, where there is nothing to publish, fetch or seal."""

    def __init__(self, files: JobFiles, journal: Journal) -> None:
        self._files, self._journal = files, journal

    async def read(self, run_id: str) -> Blob | None:
        """The log as it is now. It only grows, unless the job starts again."""
        return await asyncio.to_thread(Blob.on_disk, self._files.run(run_id).log)

    async def append(
        self, run_id: str, text: bytes, kind: type[State], change: Callable[[State], bool]
    ) -> State | None:
        """Change the run's stored attempt and, if `change` returns True, append to its log in that step."""

        def both(attempt: State) -> bool:
            if (changed := change(attempt)) and text:
                self._files.run(run_id).append_log(text)
            return changed

        return await self._journal.change("attempt", run_id, kind, both)

    async def forget(self, run_id: str) -> None:
        """Drop what other replicas see of the log, because the job starts again."""

    async def publish(self, run_id: str) -> None:
        """Let other replicas see what has been added to the log in this machine's folder."""

    async def fetch(self, run_id: str) -> None:
        """Bring what other replicas have appended into this machine's folder."""

    async def seal(self, run_id: str, ended_here: bool) -> None:
        """Move an ended run's log to where it stays. `ended_here` says that this machine has all of it."""

    async def unsealed(self) -> list[str]:
        """The keys of the runs whose logs `seal` has yet to move, live ones too."""
        return []

    async def take_in(self, folder: RunFolder) -> bool:
        """Copy in the log of a run that ended before the object store was named. False if not needed."""
        return False


class SharedLogs(Logs):
    """Logs that every replica can read and append to."""

    _journal: SharedJournal

    def __init__(self, files: JobFiles, journal: SharedJournal, storage: Storage) -> None:
        super().__init__(files, journal)
        self._storage = storage

    async def _sealed(self, run_id: str) -> Blob | None:
        key = await self._journal.load("log", run_id, str)
        return await Blob.find(self._storage, key) if key else None

    async def _read_live(self, key: str, start: int, end: int) -> bytes:
        if data := await self._journal.read_log(key, start, end):
            return data
        sealed_since = await self._sealed(key)
        return await sealed_since.part(start, end) if sealed_since else b""

    async def _live(self, run_id: str) -> Blob | None:
        size = await self._journal.log_size(key := run_key(run_id))
        return Blob(size, partial(self._read_live, key)) if size else None

    async def read(self, run_id: str) -> Blob | None:
        if found := await self._live(run_id) or await self._sealed(run_id):
            return found
        # The run may have ended before the object store was named.
        return (
            await super().read(run_id) if await asyncio.to_thread(self._files.run(run_id).has_ended) else None
        )

    async def append(
        self, run_id: str, text: bytes, kind: type[State], change: Callable[[State], bool]
    ) -> State | None:
        return await self._journal.change("attempt", run_id, kind, change, text)

    async def forget(self, run_id: str) -> None:
        await self._journal.drop_log(run_key(run_id))
        await self._journal.forget("log", run_id)

    async def publish(self, run_id: str) -> None:
        folder, key = self._files.run(run_id), run_key(run_id)
        # The size is read each time, because a write that timed out may still take effect.
        while data := await asyncio.to_thread(folder.read_log, at := await self._journal.log_size(key)):
            await self._journal.append_log(key, at, data)

    async def fetch(self, run_id: str) -> None:
        if live := await self._live(run_id):
            await copy_log(live, self._files.run(run_id))

    async def _upload(self, run_id: str, folder: RunFolder) -> None:
        if await asyncio.to_thread(folder.log_size):
            key = f"runs/{run_key(run_id)}/log-{secrets.token_hex(6)}.txt"
            await in_thread(self._storage.put, key, folder.log)
            await self._journal.save("log", run_id, key)
        await self._journal.drop_log(run_key(run_id))

    async def seal(self, run_id: str, ended_here: bool) -> None:
        if ended_here:
            await self._upload(run_id, self._files.run(run_id))
        elif live := await self._live(run_id):
            staging = self._files.staging_dir()
            try:
                await asyncio.to_thread(staging.create, afresh=False)
                await copy_log(live, staging)
                await self._upload(run_id, staging)
            finally:
                await asyncio.to_thread(staging.remove)

    async def unsealed(self) -> list[str]:
        return await self._journal.live_logs()

    async def take_in(self, folder: RunFolder) -> bool:
        if await self._journal.load("log", folder.key, str) or not await asyncio.to_thread(folder.log_size):
            return False
        await self._upload(folder.key, folder)
        return True
