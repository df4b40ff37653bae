"""The routes for whoever runs the server: liveness, readiness and metrics."""

import asyncio

import prometheus_client
from aiohttp import web

from bot.service import gauges
from bot.service.context import Service
from bot.store import queue
from bot.store.database import StoreError


def routes(service: Service) -> list[web.RouteDef]:
    # Anyone may ask, so those who ask together share a reading, and leave the database to the webhooks.
    reading: asyncio.Task[gauges.Gauges] | None = None

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        """GitHub is not asked: deliveries are stored while it is down."""
        if service.replica.draining:
            return web.Response(status=503, text="The server is shutting down.\n")
        try:
            await service.db.run_promptly(queue.waits)
        except StoreError:
            return web.Response(status=503, text="The database does not answer.\n")
        return web.Response(text="ok\n")

    async def measurements(_request: web.Request) -> web.Response:
        nonlocal reading
        if reading is None or reading.done():
            reading = asyncio.create_task(gauges.read(service))
        read = await asyncio.shield(reading)
        body = prometheus_client.generate_latest() + prometheus_client.generate_latest(read)
        return web.Response(body=body, headers={"Content-Type": prometheus_client.CONTENT_TYPE_LATEST})

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measurements)]
