"""The long form of the chaos test. It prints a table for the manual, and exits 1 if anything is wrong.

.venv/bin/python -m benchmarks.chaos
"""

import argparse
import asyncio
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.storm import Weather, play
from tests.support import network
from tests.support.postgres import postgres_server


async def _both(folder: Path, weather: Weather) -> int:
    with postgres_server() as postgres:
        calm = await play(folder / "calm", postgres, weather)
        stormy = await play(folder / "stormy", postgres, weather, calm)
    print("| | Calm | Stormy |\n|---|---|---|")
    for name, figure in calm.figures.items():
        print(f"| {name} | {figure:,} | {stormy.figures[name]:,} |")
    print(f"| Problems | {len(calm.problems)} | {len(stormy.problems)} |")
    for name, report in (("calm", calm), ("stormy", stormy)):
        for problem in report.problems:
            print(f"{name}: {problem}", file=sys.stderr)
    return int(bool(calm.problems or stormy.problems))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pulls", type=int, default=200)
    parser.add_argument("--replicas", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3, help="how often each kind of blow falls")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unfenced", action="store_true", help="turn fencing off, to see the test fail")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the logs and repositories")
    args = parser.parse_args()
    if args.replicas < 2 or not 0 < 3 * args.rounds <= args.pulls:
        parser.error("it needs two replicas or more, and at least three pull requests for each round")
    # So that the servers are stopped then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    network.allow_loopback_only()
    patience = 240 + 6 * args.pulls
    weather = Weather(
        args.pulls, args.seed, args.replicas, args.rounds, fenced=not args.unfenced, patience=patience
    )
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_both((args.keep or Path(folder)).absolute(), weather))


if __name__ == "__main__":
    sys.exit(main())
