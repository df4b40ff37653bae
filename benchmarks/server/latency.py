"""From sending the webhook of a new pull request to GitHub's answer to its size label."""

import asyncio
import itertools
import random
import statistics
import time

from benchmarks.server.crowd import Crowd
from benchmarks.server.figure import Figure
from benchmarks.server.process import serve_crowd
from benchmarks.server.recording import record
from tests.support.waiting import until

RATE, SECONDS, INSTALLATIONS, GITHUB_SECONDS = 20, 75, 100, 0.05


async def open_pulls(crowd, server, seconds, seed):
    """Gives each pull request's wait for its label, in ms, and the processor seconds that all of them took.

    Arrivals are random (Poisson), and go to the installations in turn.
    """
    chance, sent = random.Random(seed), []
    due, busy = time.monotonic(), server.processor_seconds()
    async with asyncio.TaskGroup() as sending:
        for repo in itertools.islice(itertools.cycle(crowd.repos), RATE * seconds):
            due += chance.expovariate(RATE)
            await asyncio.sleep(due - time.monotonic())
            number = crowd.open(repo)
            sent.append((due, repo.pulls[number]))
            sending.create_task(server.deliver(crowd.webhook(repo, number)))
    await until(lambda: all(pull.labelled_at and pull.comments for _, pull in sent), "all labels", 600)
    await crowd.quiet()
    return [1000 * (pull.labelled_at - due) for due, pull in sent], server.processor_seconds() - busy


async def measure():
    """Each installation starts with cold caches."""
    crowd = Crowd(await record(), INSTALLATIONS, delay=GITHUB_SECONDS)
    async with serve_crowd(crowd) as server:
        waits, busy = await open_pulls(crowd, server, SECONDS, seed=1)
    yield Figure("Webhook to size label, median, ms", statistics.median(waits), 400)
    yield Figure("Webhook to size label, p99, ms", statistics.quantiles(waits, n=100)[98], 1000)
    yield Figure("Processor time for a new pull request, ms", 1000 * busy / len(waits))
