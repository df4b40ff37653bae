import asyncio
import threading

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
