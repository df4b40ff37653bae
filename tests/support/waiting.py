import asyncio
import inspect
import time


async def until(condition, what="the condition", timeout=60, nap=lambda: asyncio.sleep(0.02)):
    """Wait for `condition()` to be truthy and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        await nap()
