"""Starts and stops all of the bot's loops."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.jobs.dispatch import Runners
from bot.service.app.handlers import DUE_AT_START, worker_pools
from bot.service.app.retention import keep_pruning_disk
from bot.service.app.service import Service
from bot.service.runs.journal import open_runners
from bot.service.runtime.replica import stall_seconds
from bot.service.runtime.workers import Workers
from bot.store import work_queue
from bot.store.database import Database

# Python's own pool has five threads on one core, and git holds one for as long as a host keeps it waiting.
_THREADS = 64


def _proxy_for(url: URL) -> str | None:
    """Return the environment's proxy for a URL.

    With `trust_env`, aiohttp would look it up in two threads for each call.
    """
    return None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)


@asynccontextmanager
async def open_service(
    settings: Settings, config: ServerConfig, clock: Callable[[], float] = time.time
) -> AsyncIterator[Service]:
    with closing(
        await asyncio.to_thread(Database.open, settings.database_url, stall_seconds(config))
    ) as database:
        proxy = _proxy_for(URL(settings.api_url))
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy) as session:
            yield Service(settings, config, database, session, clock)


@asynccontextmanager
async def working(service: Service) -> AsyncIterator[Runners]:
    """Run the workers for as long as the block lasts."""
    threads = ThreadPoolExecutor(_THREADS + 2 * service.config.workers + len(service.config.mirrors), "pass")
    asyncio.get_running_loop().set_default_executor(threads)
    runners = open_runners(service.db, service.config, service.settings, service.contexts)
    pools = [(pool.handlers, pool.slots) for pool in worker_pools(service, runners)]
    workers = Workers(
        service.db,
        service.config,
        service.replica,
        service.invalidations,
        service.now,
        service.wake_workers,
        pools,
    )
    for key in DUE_AT_START:
        await service.db.run(work_queue.make_due, key)
    async with service.replica.registered():
        tasks = [
            asyncio.create_task(workers.run()),
            asyncio.create_task(keep_pruning_disk(service.config, service.settings)),
        ]
        try:
            yield runners
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(service.contexts.clones.close(), runners.close())
