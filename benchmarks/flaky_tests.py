"""How fast tests' history is stored and shown: `python -m benchmarks.flaky_tests [--postgres]`.

Every run has a suite of its own, which is the worst case. Exits 1 if a step takes a second, or if the history
adds a query to an event.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import Engine, event, func, select

from bot.demo.github import LocalGitHub
from bot.jobs.artifacts.timings import TimedTest
from bot.model.runs import Run, RunRequest, RunResult
from bot.model.scheduling import RunFingerprint
from bot.service.runs.flakes import results
from bot.store.tables import test_suites
from tests.support.browser import fetch, visiting
from tests.support.postgres import postgres_server
from tests.support.stage import Clock, Stage

TESTS, JOBS, RUNS, FLAKY, ROUNDS = 20_000, 2, 26, 500, 9


def _name(number):
    return f"tests.lax_numpy_test.LaxBackedNumpyTests.test_case_{number}"


async def store(stage, job, number):
    """Store one run's results, as the server does when it ends, and return the seconds that it took."""
    chance = random.Random(f"{job} {number}")
    failed = set(chance.sample(range(FLAKY), 20))
    names = [*range(TESTS - 1), TESTS + number]
    times = [TimedTest(_name(each), 0.1, each in failed) for each in names]
    commit = f"{chance.getrandbits(160):040x}"
    request = RunRequest(f"{job}-{number}", job, "v6e-8", commit, "main", commit, "{}", True)
    now, result = stage.service.now(), RunResult("failure", tests=TESTS, failures=20, chip_hours=4)
    started = time.perf_counter()
    tested = results.summarise(RunFingerprint(f"{number // 2:07x}", "setting"), result, times)
    await stage.service.db.run(
        results.record, Run(request, stage.repo.id, None, "done", now), result, tested, None, now
    )
    return time.perf_counter() - started


async def an_event(stage, number):
    """Reconcile a pull request. Return the median CPU seconds, and whether any query read the history."""
    statements, times = [], []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    for _ in range(ROUNDS):
        started = time.process_time()
        await stage.look_again("pull", number)
        times.append(time.process_time() - started)
    event.remove(Engine, "before_cursor_execute", note)
    assert statements
    return statistics.median(times), any(" test_" in statement for statement in statements)


async def measure(folder, database_url):
    async with LocalGitHub(folder / "github", clock := Clock()) as github:
        stage = await Stage(github, clock, folder).set_up(start=False)
        stage.environment |= {"PULLWRIGHT_DATABASE_URL": database_url} if database_url else {}
        await stage.start()
        try:
            assert stage.service.db.is_shared == bool(database_url)
            number = await stage.open()
            before, _ = await an_event(stage, number)
            for run in range(RUNS):
                for job in range(JOBS):
                    await store(stage, f"job-{job}", run)
            size = await stage.service.db.run(lambda one: one.scalar(select(func.sum(test_suites.c.size))))
            print(f"{size // 8:,} results stored, in {size / 1e6:.1f} MB")
            times = {"storing a report": [await store(stage, "job-0", RUNS + run) for run in range(ROUNDS)]}
            async with visiting(stage) as client:
                for step, path in {"ranking": "", "history": f"/history?job=job-0&test={_name(1)}"}.items():
                    for _ in range(ROUNDS):
                        started = time.perf_counter()
                        assert (
                            "Flaked"
                            in (await fetch(client, f"{stage.url}/repos/acme/library/tests{path}")).page
                        )
                        times.setdefault(step, []).append(time.perf_counter() - started)
            after, reads_history = await an_event(stage, number)
        finally:
            await stage.stop()
    for step, taken in times.items():
        print(
            f"{step:20} median {statistics.median(taken) * 1000:.0f} ms, slowest {max(taken) * 1000:.0f} ms"
        )
    print(f"event CPU: {before * 1000:.0f} ms before, {after * 1000:.0f} ms after; reads it: {reads_history}")
    return not reads_history and all(max(taken) < 1 for taken in times.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    with ExitStack() as stack:
        url = parser.parse_args().postgres and stack.enter_context(postgres_server()).new_database()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sys.exit(not asyncio.run(measure(folder, url)))


if __name__ == "__main__":
    main()
