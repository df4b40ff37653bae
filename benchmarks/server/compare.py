"""Processor time for a new pull request, beside that of another commit. The two servers take turns."""

import argparse
import asyncio
import subprocess
from pathlib import Path

from benchmarks.server.crowd import Crowd
from benchmarks.server.isolation import isolate
from benchmarks.server.latency import GITHUB_SECONDS, INSTALLATIONS, RATE, SECONDS, open_pulls
from benchmarks.server.process import scratch_folder, serve_crowd
from benchmarks.server.recording import record

ROOT = Path(__file__).parents[2]
TURN_SECONDS = 15


async def compare(checkout):
    """Gives the milliseconds of this tree, and of the one in `checkout`."""
    recording, turns = await record(), SECONDS // TURN_SECONDS
    crowds = [Crowd(recording, INSTALLATIONS, delay=GITHUB_SECONDS) for _ in range(2)]
    spent = [0, 0]
    async with serve_crowd(crowds[0], ROOT) as ours, serve_crowd(crowds[1], checkout) as theirs:
        for turn in range(turns):
            for side, server in enumerate((ours, theirs)):
                spent[side] += (await open_pulls(crowds[side], server, TURN_SECONDS, seed=turn))[1]
    return [1000 * seconds / (turns * TURN_SECONDS * RATE) for seconds in spent]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    commit = parser.parse_args().commit
    isolate()
    with scratch_folder() as checkout:
        tree = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=checkout, input=tree, check=True)
        ours, theirs = asyncio.run(compare(checkout))
    print(f"This tree: {ours:.1f} ms. {commit}: {theirs:.1f} ms. Ratio: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
