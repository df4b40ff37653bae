import asyncio
import threading
from contextlib import suppress

import pytest
from aiohttp import web

from bot.github.errors import Unavailable
from bot.service.app.lifecycle import open_service
from tests.support.endpoints import answering
from tests.support.waiting import until


async def test_threads_that_wait_for_hung_git_hosts_keep_no_pull_request_waiting(stage):
    await stage.set_up()
    number, answered = await stage.open(), threading.Event()
    # As many as Python's own pool has on the largest machine. On one core it has five.
    waiting = [asyncio.create_task(asyncio.to_thread(answered.wait)) for _ in range(32)]
    try:
        await stage.maintainer.comment(stage.repo, number, "/help")
        await until(lambda: stage.replies(number), "the reply", timeout=20)
    finally:
        answered.set()
        await asyncio.gather(*waiting)


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
async def test_calls_to_github_go_through_the_environments_proxy_unless_it_is_exempt(
    stage, monkeypatch, exempt
):
    asked = []

    async def refuse(request):
        asked.append(str(request.url))
        return web.Response(status=502)

    await stage.set_up()
    await stage.stop()
    async with answering([web.route("*", "/{path:.*}", refuse)]) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", exempt)
        async with open_service(stage.service.settings, stage.service.config) as service:
            with suppress(Unavailable):
                await service.app.identify()
    assert asked == ([] if exempt else [f"{stage.service.settings.api_url}/app"])
