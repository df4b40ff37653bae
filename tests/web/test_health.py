import asyncio
import time

from bot.web.health import Shared


async def test_those_who_ask_together_share_a_reading_and_the_next_waits_for_a_rest():
    spans = []

    @Shared
    async def reading():
        began = time.monotonic()
        await asyncio.sleep(0.01)
        spans.append((began, time.monotonic()))
        return len(spans)

    assert await asyncio.gather(*(reading() for _ in range(50))) == [1] * 50
    assert await reading() == 2
    assert spans[1][0] - spans[0][1] > 0.08
