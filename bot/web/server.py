"""The HTTP server with the bot's loops behind it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from bot.service.app.lifecycle import working
from bot.service.app.service import Service
from bot.service.cla import agreements
from bot.web.connections import BoundedSite
from bot.web.pages import Pages
from bot.web.routes import routes


@asynccontextmanager
async def serving(service: Service, host: str, port: int) -> AsyncIterator[int]:
    """Run the server, and yield its port.

    On exit, requests in flight are answered before the workers stop.
    """
    await service.db.run(agreements.serve, service.agreements.values(), service.now())
    async with working(service) as runners:
        pages = Pages(service.db, service.settings, service.now)
        app = web.Application()
        app.add_routes([*routes(service, runners, pages), pages.for_unknown_addresses()])
        runner = web.AppRunner(app, shutdown_timeout=10)
        await runner.setup()
        try:
            await BoundedSite(runner, host, port).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()
