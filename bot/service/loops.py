"""Starting and stopping all of the bot's loops."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

import aiohttp

from bot.config.environment import Settings
from bot.config.server import ServerConfig
from bot.jobs.dispatch import Runners
from bot.service import landing, sweep
from bot.service.actions import GitHubActions
from bot.service.branch import tend_branch
from bot.service.context import Service
from bot.service.reconcile import reconcile
from bot.service.runs import RunLoop
from bot.service.workers import Workers
from bot.store import queue
from bot.store.database import Database


@asynccontextmanager
async def open_service(
    settings: Settings, config: ServerConfig, clock: Callable[[], float] = time.time
) -> AsyncIterator[Service]:
    with closing(await asyncio.to_thread(Database.open, settings.database_url)) as database:
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), trust_env=True) as session:
            yield Service(settings, config, database, session, clock)


@asynccontextmanager
async def working(service: Service) -> AsyncIterator[Runners]:
    """Each kind of work has its own slots, so a slow mirror or a sweep never delays a label."""
    settings = service.settings
    runners = Runners(service.config, settings.data_dir, settings.public_url, actions=GitHubActions(service))
    sweeps = Workers(
        service,
        {"installations": sweep.sweep_installations, "sweep": sweep.sweep_repo, "pushed": sweep.after_push},
        3,
    )
    all_workers = (
        Workers(service, {"pull": reconcile}, service.config.workers),
        sweeps,
        Workers(service, {"branch": tend_branch}, 2),
        Workers(service, {"land": landing.land}, 4),
        Workers(service, {"runs": RunLoop(service, runners)}, 1),
    )
    for key in (queue.Key("installations"), queue.Key("runs")):
        await service.db.run(queue.make_due, key)
    tasks = [asyncio.create_task(workers.run()) for workers in all_workers]
    try:
        yield runners
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
