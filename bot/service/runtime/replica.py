"""Registers this process as a replica, keeps its heartbeat, and drains it before it stops."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib import metadata

import structlog
from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.store import announcements, replicas
from bot.store.database import Database, StoreError

log = structlog.get_logger()


def stall_seconds(config: ServerConfig) -> float:
    """Return how long a frozen replica may keep its database locks.

    That is well within a lease, and within the ten seconds that GitHub waits for a webhook's answer.
    """
    return min(5, config.lease_for.total_seconds() / 3)


async def pause(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time has passed, and clear it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


class Replica:
    """This process, as one of the servers that share a database."""

    def __init__(self, db: Database, config: ServerConfig, wake_workers: Callable[[], None]) -> None:
        self._db, self._config, self._wake_workers = db, config, wake_workers
        self._beat_now = asyncio.Event()
        self.id = secrets.token_hex(6)
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.count = 1
        """How many replicas are alive, with this one."""
        self._version, self._last_beat_failed = metadata.version("pullwright"), False
        self.draining = False
        self.drained = asyncio.Event()

    async def drain(self) -> None:
        """Take no more work, and give what is under way `drain_for` to finish."""
        self.draining = True
        self._beat_now.set()
        self._wake_workers()
        seconds = self._config.drain_for.total_seconds()
        log.info("draining", seconds=seconds)
        await pause(self.drained, seconds)

    def _beat(self, connection: Connection) -> None:
        seconds = self._config.lease_for.total_seconds()
        replicas.beat(connection, self.id, self.name, self._version, seconds, self.draining)
        replicas.prune_changes(connection)
        announcements.prune(connection)

    async def _try_beat(self) -> None:
        try:
            await self._db.run_promptly(replicas.end_stalled, stall_seconds(self._config))
            await self._db.run_promptly(self._beat)
            self._last_beat_failed = False
        except StoreError as error:
            self._last_beat_failed = True
            log.warning("cannot store the heartbeat", error=str(error))

    async def _keep_beating(self) -> None:
        while True:
            await pause(self._beat_now, stall_seconds(self._config))
            await self._try_beat()

    async def can_store(self) -> bool:
        """Whether the database takes writes, going by the heartbeat. One that failed is tried again now."""
        if self._last_beat_failed:
            await self._try_beat()
        return not self._last_beat_failed

    @asynccontextmanager
    async def registered(self) -> AsyncIterator[None]:
        """Keep this replica's heartbeat going for as long as the block lasts."""
        await self._db.run(self._beat)
        beating = asyncio.create_task(self._keep_beating())
        try:
            yield
        finally:
            beating.cancel()
            await asyncio.wait([beating])
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._db.run_promptly(replicas.leave, self.id)
