"""The routes for whoever runs the server: liveness, readiness and metrics."""

import prometheus_client
from aiohttp import web

from bot.service import metrics
from bot.service.context import Service
from bot.store import queue
from bot.store.database import StoreError


def routes(service: Service) -> list[web.RouteDef]:
    async def count_backlog() -> bool:
        try:
            backlog = await service.db.run(queue.backlog)
        except StoreError:
            return False
        metrics.BACKLOG.clear()
        for labels, count in backlog.items():
            metrics.BACKLOG.labels(*labels).set(count)
        return True

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        """GitHub is not asked: deliveries are stored while it is down."""
        if await count_backlog():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="The database does not answer.\n")

    async def measurements(_request: web.Request) -> web.Response:
        await count_backlog()
        kind = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=prometheus_client.generate_latest(), headers=kind)

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measurements)]
