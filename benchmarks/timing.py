"""How often a benchmark job flags equal code on this machine's CPUs, for docs/internals/benchmarks.md.

    .venv/bin/python -m benchmarks.timing [--jobs N]

Each job is a real one, whose head changes only the README. Exits 1 if more than 5% are flagged.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bot.jobs.dispatch import Runners
from tests.jobs.project import Project, server
from tests.jobs.test_benchmarks import share, trials

FUNCTIONS = """
import jax, jax.numpy as jnp

def timed(function, *shape):
    x, compiled = jax.random.normal(jax.random.key(0), shape), jax.jit(function)
    return lambda: compiled(x)

def matmul(): return timed(lambda x: x @ x, 512, 512)
def attention(): return timed(lambda x: jax.nn.softmax(x @ x.T) @ x, 512, 64)
def gradient(): return timed(jax.grad(lambda x: jnp.tanh(x @ x).sum()), 256, 256)
def elementwise(): return timed(lambda x: jnp.exp(x) + x, 1 << 20)
def tiny(): return timed(jnp.sum, 128)
"""
NAMES = ("matmul", "attention", "gradient", "elementwise", "tiny")


async def measure(folder, jobs):
    project = Project(folder / "equal")
    project.base = project.commit({"bench.py": FUNCTIONS})
    project.commit({"README": "Reworded.\n"})
    runners, found = Runners(server({"sandbox": False}), folder / "data", None), []
    for _ in range(jobs):
        work = project.work({"benchmarks": {"functions": [f"bench.py:{name}" for name in NAMES]}})
        result = await runners.execute(work, asyncio.Event(), lambda: asyncio.sleep(0))
        assert result.conclusion == "success", result.log_tail
        found += result.benchmarks
    return found


def report(name, found):
    flagged = [each for each in found if each.verdict != "unchanged"]
    width = statistics.median(each.high - each.low for each in found) / 2
    print(
        f"{name:12} {statistics.median(each.base_seconds for each in found) * 1e6:7.0f} us  +-{width:.1%}  "
        f"flagged {len(flagged)} of {len(found)}  {' '.join(f'{each.change:+.1%}' for each in flagged)}"
    )
    return len(flagged) / len(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20)
    jobs = parser.parse_args().jobs
    for head in (7643, 7943):
        flagged = share(trials(7943, head, count=2000), lambda each: each.verdict != "unchanged")
        print(f"Simulated, 7943 us against {head} us: flagged {flagged:.1%} of 2000")
    with tempfile.TemporaryDirectory() as folder:
        found = asyncio.run(measure(Path(folder), jobs))
    for name in NAMES:
        report(name, [each for each in found if each.function.endswith(f":{name}")])
    print(f"{sum(each.low > 0 or each.high < 0 for each in found)} intervals exclude zero")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")
    sys.exit(report("all", found) > 0.05)


if __name__ == "__main__":
    main()
