"""Anyone may load pages, so their queries go one at a time and never pile up ahead of the bot's own."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from bot.store.database import TURNS, Database, StoreError

LONGEST_WAIT_SECONDS = 10.0


class _Line:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> None:
        try:
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                await self._lock.acquire()
        except TimeoutError:
            raise StoreError("too many pages are being asked for") from None

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


_LINES: WeakKeyDictionary[Database, dict[str, _Line]] = WeakKeyDictionary()


@contextmanager
def in_line(database: Database, name: str) -> Iterator[None]:
    """Each transaction in this block waits for those of the same line, or raises StoreError."""
    token = TURNS.set(_LINES.setdefault(database, {}).setdefault(name, _Line()))
    try:
        yield
    finally:
        TURNS.reset(token)
