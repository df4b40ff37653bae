"""A log, an artifact or a cache, read in pieces from wherever it is kept."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from bot.jobs.artifacts.objects import FolderStorage, Storage, StoredObject
from bot.jobs.request import Outage

CHUNK = 1 << 20
Params = ParamSpec("Params")
Result = TypeVar("Result")
# A store that hangs must not take the threads that watch jobs' limits.
_THREADS = ThreadPoolExecutor(16, "storage")


async def in_thread(call: Callable[Params, Result], *args: Params.args, **keys: Params.kwargs) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(call, *args, **keys))


@dataclass(frozen=True)
class Blob:
    size: int
    read: Callable[[int, int], Awaitable[bytes]]
    """Reads from one offset up to another, both within `size`."""
    executable: bool = False
    sha256: str | None = None
    version: str | None = None
    """Differs once the file has been replaced."""

    @classmethod
    def stored(cls, storage: Storage, entry: StoredObject) -> "Blob":
        return cls(
            entry.size, lambda start, end: in_thread(storage.read, entry, start, end), version=entry.version
        )

    @classmethod
    async def find(cls, storage: Storage, key: str) -> "Blob | None":
        entry = await in_thread(storage.find, key)
        return cls.stored(storage, entry) if entry else None

    @classmethod
    def on_disk(cls, path: Path) -> "Blob | None":
        """A file on this machine, or None if it is not there. It blocks."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        entry = StoredObject(path.name, status.st_size, status.st_mtime, str(status.st_ino))
        return replace(cls.stored(FolderStorage(path.parent), entry), executable=bool(status.st_mode & 0o100))

    async def chunks(self, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        """Read a range in pieces. Raises Outage rather than returning less than was asked for."""
        end = self.size if end is None else min(end, self.size)
        while start < end:
            if not (chunk := await self.read(start, min(end, start + CHUNK))):
                raise Outage("a file ended early")
            start += len(chunk)
            yield chunk

    async def part(self, start: int, end: int | None = None) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(max(0, start), end)])

    async def digest(self) -> str:
        if self.sha256:
            return self.sha256
        summed = hashlib.sha256()
        async for chunk in self.chunks():
            summed.update(chunk)
        return summed.hexdigest()
