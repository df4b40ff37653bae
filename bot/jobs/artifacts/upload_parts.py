"""A pod's output in parts, each small enough for any ingress, and kept where every replica finds them."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from bot.jobs.artifacts.blobs import in_thread
from bot.jobs.artifacts.objects import Storage, StoredObject

# nginx refuses a body of over 1 MiB unless it is told otherwise. The harness has the same number.
PART_BYTES = 960 * 1024
_READ_AHEAD = 8


@dataclass(frozen=True)
class Parts:
    """The parts of one worker in one attempt, by their number from 0. Every call may raise Outage."""

    storage: Storage
    folder: str

    async def put(self, number: int, data: bytes) -> None:
        await in_thread(self.storage.put, f"{self.folder}/{number}", data)

    async def stored(self) -> dict[int, StoredObject]:
        entries = await in_thread(lambda: list(self.storage.under(self.folder)))
        named = ((entry.key.rpartition("/")[2], entry) for entry in entries)
        return {int(name): entry for name, entry in named if name.isdigit()}

    async def read(self, entries: Sequence[StoredObject]) -> AsyncGenerator[bytes]:
        """Each part in turn. Several are asked for at once, as a bucket is slow to start each answer."""
        reading = deque[asyncio.Task[bytes]]()
        try:
            for entry in entries:
                reading.append(asyncio.create_task(in_thread(self.storage.read, entry, 0, entry.size)))
                if len(reading) == _READ_AHEAD:
                    yield await reading.popleft()
            while reading:
                yield await reading.popleft()
        finally:
            for task in reading:
                task.cancel()
            await asyncio.gather(*reading, return_exceptions=True)
