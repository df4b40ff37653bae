"""Count the calls to GitHub with which many ready pull requests land. Exits 1 if the target is missed.

All are green before any is approved. The count runs from the first approval until the last has landed.
It uses only the tests' stage, so a copy of this file also measures a checkout that has no merge queue.
"""

import argparse
import asyncio
import sys

from benchmarks.server.isolation import isolate
from benchmarks.server.scene import staged
from tests.support.waiting import until

RULES = """
    review: {approvals: 1}
    jobs: {tests: {run: "true"}}
"""
MAX_EXTRA_CALLS = 15


async def calls_for_each(count, with_check):
    async with staged() as stage:
        stage.github.faults.hourly_limit = 1_000_000
        await stage.set_up(RULES + f"    land: {{via: squash{', check: all' if with_check else ''}}}\n")
        stage.github.protect(stage.repo, "main", ["tests", "all"] if with_check else ["tests"])
        numbers = []
        for index in range(count):
            numbers.append(await stage.open({f"core/{index}.py": "pass\n"}, stage.colleague, settle=False))
            if index % 10 == 9:
                await stage.settle()
        await stage.wait()
        since = len(stage.github.calls)
        for number in numbers:
            await stage.maintainer.review(stage.repo, number)
        pulls = stage.repo.pulls.values()
        await until(lambda: not any(pull.open for pull in pulls), "all to land", timeout=20 * count)
        await stage.settle()
        return len(stage.calls(since)) / count, len(stage.writes(since)) / count


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.queue_calls", description=__doc__)
    parser.add_argument("--pulls", type=int, default=100)
    parser.add_argument("--check", action="store_true", help="Set `land.check`, and require it.")
    parser.add_argument("--baseline", type=float, help="The calls for each without a queue.")
    options = parser.parse_args()
    isolate()
    calls, writes = asyncio.run(calls_for_each(options.pulls, options.check))
    print(f"{calls:.1f} calls for each of {options.pulls} pull requests, {writes:.1f} of them writes")
    return int(options.baseline is not None and calls > options.baseline + MAX_EXTRA_CALLS)


if __name__ == "__main__":
    sys.exit(main())
