"""A small HTTP server on loopback, for as long as a block lasts."""

from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def answering(routes, port=0):
    """Yields the address."""
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
