import asyncio
import time
from pathlib import Path

import aiohttp

from bot.store.database import StoreError
from bot.web.health import Shared
from tests.support.waiting import until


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


async def readiness(stage):
    async with aiohttp.request("GET", f"{stage.url}/readyz") as reply:
        return reply.status, await reply.text()


async def test_a_server_is_not_ready_while_its_disk_is_full(stage, monkeypatch):
    await stage.set_up()
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.TemporaryFile", lambda dir: Path("/dev/full").open("wb"))  # noqa: SIM115
        assert await readiness(stage) == (503, "The disk is full, or cannot be written.\n")
    assert await readiness(stage) == (200, "ok\n")


async def test_a_server_is_not_ready_while_its_database_takes_no_writes(stage, monkeypatch):
    def refuse(*_args):
        raise StoreError("database or disk is full")

    async def is_refusing():
        return await readiness(stage) == (503, "The database cannot be written.\n")

    monkeypatch.setattr("bot.service.runtime.replica.stall_seconds", lambda _config: 0.1)
    await stage.set_up()
    with monkeypatch.context() as patch:
        patch.setattr("bot.store.replicas.beat", refuse)
        await until(is_refusing)
    assert await readiness(stage) == (200, "ok\n")
