"""Running one piece of the server's work by hand."""

from bot.service.app.handlers import plain_pools


async def handle(service, key):
    pool = next(pool for pool in plain_pools(service, None) if key.kind in pool.handlers)
    return await pool.handlers[key.kind](key)
