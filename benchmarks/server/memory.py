"""The server's resident memory with 10,000 open pull requests, and over a soak."""

import asyncio
import itertools
import statistics

from benchmarks.server.crowd import Crowd
from benchmarks.server.figure import Figure
from benchmarks.server.process import serve_crowd
from benchmarks.server.recording import record
from tests.support.waiting import until

INSTALLATIONS, REPOS_EACH, PULLS_EACH = 100, 5, 20
SOAK_ROUNDS, EVENTS_A_ROUND, AT_ONCE = 12, 1000, 50
UNPACED = {"writes_a_minute": 100_000}


async def look_again(crowd, server, chosen):
    """Send an event for each, and wait until each has been read."""
    before = [(repo.pulls[number], repo.pulls[number].snapshots) for repo, number in chosen]
    await asyncio.gather(*(server.deliver(crowd.webhook(*one, "edited")) for one in chosen))
    await until(lambda: all(pull.snapshots > count for pull, count in before), "the snapshots", 600)


async def measure():
    crowd = Crowd(await record(), INSTALLATIONS, REPOS_EACH)
    opened = [(repo, crowd.open(repo)) for _ in range(PULLS_EACH) for repo in crowd.repos]
    async with serve_crowd(crowd, sweep_every="1m", **UNPACED) as server:
        await until(lambda: all(repo.pulls[number].comments for repo, number in opened), "the backlog", 1800)
        sizes, turns = [server.megabytes()], itertools.cycle(opened)
        for _ in range(SOAK_ROUNDS):
            for _ in range(EVENTS_A_ROUND // AT_ONCE):
                await look_again(crowd, server, list(itertools.islice(turns, AT_ONCE)))
            sizes.append(server.megabytes())
    detail = " ".join(f"{size:.0f}" for size in sizes)
    yield Figure("Memory with 10,000 open pull requests, highest, MB", max(sizes), 150, detail=detail)
    later = sizes[len(sizes) // 2 :]
    slope = statistics.linear_regression(range(len(later)), later).slope
    yield Figure("Growth in the soak's second half, MB for 1,000 events", slope, 0.2)
