"""The time and bytes from a grant to a job's first command, for docs/internals/benchmarks.md.

    .venv/bin/python -m benchmarks.checkout [--commits N] [--rounds N]

The repository is generated, and is fetched from a folder. Exits 1 if a job without history is sent more than
1.1 times a shallow clone's bytes, since it would then be paying for history.
"""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bot.git.repository import environment
from bot.jobs import source
from bot.jobs.dispatch import Runners
from bot.jobs.inputs.placement import rule_of
from tests.jobs.project import Project, server

FILES, LINES, TAG_EVERY = 2000, 200, 250
CHECKOUTS = {"default": {}, "tags: true": {"tags": True}, "history: false": {"history": False}}


def history(commits):
    """A stream for `git fast-import`: each commit rewrites five lines in each of two files."""
    chance = random.Random(0)

    def line():
        return f"value_{chance.getrandbits(24):x} = compute({chance.getrandbits(40)}, axis=0)\n"

    files = [[line() for _ in range(LINES)] for _ in range(FILES)]
    for number in range(commits):
        yield f"commit refs/heads/big\ncommitter A <a@invalid> {1_500_000_000 + number} +0000\n"
        yield "data 7\nChange\n"
        for index in chance.sample(range(FILES), 2) if number else range(FILES):
            for at in chance.sample(range(LINES), 5):
                files[index][at] = line()
            text = "".join(files[index])
            yield f"M 644 inline src/{index % 50}/{index}.py\ndata {len(text)}\n{text}\n"
        if number % TAG_EVERY == 0:
            yield f"reset refs/tags/v{number}\nfrom refs/heads/big\n\n"


def generate(folder, commits):
    project = Project(folder / "big")
    command = ["git", "fast-import", "--quiet"]
    with subprocess.Popen(
        command, cwd=project.path, env=environment(), stdin=subprocess.PIPE, text=True
    ) as git:
        git.stdin.writelines(history(commits))
    project.git("repack", "-adfq")
    fork = project.git("rev-parse", "big~10")
    project.base = project.git("rev-parse", "big")
    project.commit({"new.py": "A pull request's change.\n"}, onto=fork)
    return project


async def first_command(runners, work):
    began = time.time()
    result = await runners.execute(work, asyncio.Event(), lambda: asyncio.sleep(0))
    assert result.conclusion == "success", result
    return float(result.log_tail) - began


async def measure(folder, commits, rounds):
    project, sent = generate(folder, commits), {}
    runners = Runners(server({"sandbox": False}), folder / "data", None)

    def work(checkout):
        return project.work({"run": "date +%s.%N", "checkout": checkout})

    print(f"First run, which clones: {await first_command(runners, work({'history': False})):.1f} s")
    for name, checkout in CHECKOUTS.items():
        before = sum(os.times()[:4])
        seconds = [await first_command(runners, work(checkout)) for _ in range(rounds)]
        cpu = (sum(os.times()[:4]) - before) / rounds
        one, cache = work(checkout), runners.store.files.source(42)
        sent[name] = Path(source.prepare(one, cache, folder, rule_of(one).checkout, ()).pack).stat().st_size
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}; {cpu:.1f} s of CPU"
        print(f"{name:16} {statistics.median(seconds):5.1f} s ({spread}) {sent[name] / 1e6:6.1f} MB")
    project.git("clone", "--quiet", "--bare", "--depth=1", project.path.as_uri(), str(folder / "shallow"))
    least = sum(pack.stat().st_size for pack in (folder / "shallow").rglob("*.pack"))
    print(f"`git clone --depth=1` takes {least / 1e6:.1f} MB")
    return sent["history: false"] <= 1.1 * least


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(measure(Path(folder), options.commits, options.rounds)) else 1)


if __name__ == "__main__":
    main()
