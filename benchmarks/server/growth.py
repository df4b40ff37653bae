"""The server's processor time for an ordinary event, with ten times as much of one thing."""

import asyncio
import statistics
from contextlib import AsyncExitStack, closing

from benchmarks.server.crowd import Crowd
from benchmarks.server.figure import Figure
from benchmarks.server.memory import UNPACED, look_again
from benchmarks.server.process import serve_crowd
from benchmarks.server.recording import RULES, record
from benchmarks.server.scene import staged
from bot.store import work_queue
from bot.store.database import Database
from tests.support import call_counts, history
from tests.support.waiting import until

PULLS, ROUNDS = 20, 7
# Two equal servers differ by up to a tenth.
NOTHING, LINEAR = 1.15, 10


async def _open(crowd, server, count, files=10):
    [repo] = crowd.repos
    numbers = [crowd.open(repo, files) for _ in range(count)]
    for start in range(0, count, 50):
        await look_again(crowd, server, [(repo, number) for number in numbers[start : start + 50]])
    await until(lambda: all(repo.pulls[number].comments for number in numbers), "the first passes", 600)
    await crowd.quiet()


async def _events(crowd, server):
    [repo] = crowd.repos
    for _ in range(3):
        await look_again(crowd, server, [(repo, number) for number in range(1, PULLS + 1)])
        await crowd.quiet(0.4)


async def _sweeps(crowd, server):
    with closing(Database.open(f"sqlite:///{server.database}")) as database:
        before = crowd.calls.total()
        database.call(work_queue.make_due, work_queue.Key("sweep", crowd.repos[0].id))
        await until(lambda: crowd.calls.total() > before, "the sweep")
        await crowd.quiet(0.4)


async def _ratios(recording, prepare, sizes, *loads, rules=lambda _size: RULES):
    """A server for each size; they take turns, so that a busy machine slows both alike."""
    async with AsyncExitStack() as stack:
        pairs = []
        for size in sizes:
            crowd = Crowd(recording, rules=rules(size))
            server = await stack.enter_async_context(serve_crowd(crowd, **UNPACED))
            await prepare(crowd, server, size)
            pairs.append((crowd, server))

        async def cost(load, crowd, server):
            before = server.processor_seconds()
            await load(crowd, server)
            return server.processor_seconds() - before

        found = []
        for load in loads:
            rounds = [[await cost(load, *pair) for pair in pairs] for _ in range(ROUNDS)]
            small, large = (statistics.fmean(column) for column in zip(*rounds, strict=True))
            found.append(large / small)
        return found


def _label_rules(count):
    rule = '  "area {0}": {{when: {{paths: ["area{0}/**"]}}}}\n'
    return RULES + "labels:\n" + "".join(map(rule.format, range(count)))


async def _one_past():
    async with staged() as stage:
        await call_counts.set_up_all_features(stage)
        await call_counts.opened_to_merged(stage)
        return await stage.service.db.run(history.past_of)


async def measure():
    recording, past = await record(), await _one_past()

    async def with_history(crowd, server, size):
        with closing(Database.open(f"sqlite:///{server.database}")) as database:
            for_repo = (past, size, crowd.repos[0].id)
            await asyncio.to_thread(database.call, history.add_copies, *for_repo)
        await _open(crowd, server, PULLS)

    # From 3,000 files on, GitHub's list may be cut off, and the bot does not read it at all.
    [files] = await _ratios(recording, lambda c, s, size: _open(c, s, PULLS, size), (290, 2900), _events)
    yield Figure("An event with 2,900 files, against 290", files, LINEAR)
    [rules] = await _ratios(
        recording, lambda c, s, _: _open(c, s, PULLS), (20, 200), _events, rules=_label_rules
    )
    yield Figure("An event with 200 label rules, against 20", rules, LINEAR)
    events, sweeps = await _ratios(recording, _open, (200, 2000), _events, _sweeps)
    yield Figure("An event beside 2,000 open pull requests, against 200", events, LINEAR)
    yield Figure("A sweep of 2,000 open pull requests, against 200", sweeps, LINEAR)
    [stored] = await _ratios(recording, with_history, (1000, 10_000), _events)
    yield Figure("An event after 10,000 landed pull requests, against 1,000", stored, NOTHING)
