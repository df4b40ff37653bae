"""Runs the pages' queries one at a time, so that visitors cannot pile them up ahead of the bot's own."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from bot.store.database import TURNS, Database, StoreError

LONGEST_WAIT_SECONDS = 10.0


class _Queue:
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


_QUEUES: WeakKeyDictionary[Database, dict[str, _Queue]] = WeakKeyDictionary()


@contextmanager
def in_queue(database: Database, name: str) -> Iterator[None]:
    """Make each transaction in this block wait in the named queue. A long wait raises StoreError."""
    token = TURNS.set(_QUEUES.setdefault(database, {}).setdefault(name, _Queue()))
    try:
        yield
    finally:
        TURNS.reset(token)
