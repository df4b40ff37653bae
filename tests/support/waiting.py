import asyncio
import inspect
import time


async def until(condition, what="the condition", timeout=60, nap=None):
    """Wait for `condition()` to be truthy and return its value. `nap()` is awaited between two tries.

    By default the tries thin out as the wait goes on. Many conditions call the local GitHub, and asking
    fifty times a second would take the processor from the work that is being waited for.
    """
    start = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        waited = time.monotonic() - start
        assert waited < timeout, f"timed out waiting for {what}"
        await (nap() if nap else asyncio.sleep(min(0.1, 0.02 + waited / 10)))
