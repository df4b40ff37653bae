"""The routes for whoever runs the server: liveness, readiness and metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import prometheus_client
from aiohttp import web

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github.app import App
from bot.service.app import gauges, readiness
from bot.service.runtime.context import Clock
from bot.service.runtime.replica import Replica
from bot.store.database import Database

Result = TypeVar("Result")
_REST_FACTOR, _LONGEST_REST = 9, 0.5


class Shared(Generic[Result]):
    """Shares one reading among concurrent requests.

    Anyone may ask, so it also rests between readings, which keeps them to about a tenth of the time.
    """

    def __init__(self, read: Callable[[], Awaitable[Result]]) -> None:
        self._read = read
        self._reading: asyncio.Task[Result] | None = None
        self._not_before = 0.0

    async def _rest_and_read(self) -> Result:
        await asyncio.sleep(self._not_before - time.monotonic())
        began = time.monotonic()
        result = await self._read()
        ended = time.monotonic()
        self._not_before = ended + min(_REST_FACTOR * (ended - began), _LONGEST_REST)
        return result

    async def __call__(self) -> Result:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._rest_and_read())
        return await asyncio.shield(self._reading)


def routes(
    db: Database, config: ServerConfig, settings: Settings, app: App, replica: Replica, clock: Clock
) -> list[web.RouteDef]:
    @Shared
    async def obstacle() -> str | None:
        return await readiness.obstacle(db, settings, replica)

    @Shared
    async def exposition() -> bytes:
        read = await gauges.read(db, config, app, clock)
        return prometheus_client.generate_latest() + prometheus_client.generate_latest(read)

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        """Say whether this server should get traffic.

        GitHub is not asked: deliveries are stored while it is down.
        """
        if replica.draining:
            return web.Response(status=503, text="The server is shutting down.\n")
        if why := await obstacle():
            return web.Response(status=503, text=why + "\n")
        return web.Response(text="ok\n")

    async def measurements(_request: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=await exposition(), headers=headers)

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measurements)]
