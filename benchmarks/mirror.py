"""Times the mirror beside Copybara and prints the tables in docs/internals/benchmarks.md.

    .ci/install copybara && .venv/bin/python -m benchmarks.mirror

Each figure is the median of whole commands with warm caches. Exits 1 if a target is missed.
"""

import argparse
import itertools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from bot.mirror import PullChange
from tests.mirror.copybara import Copybara
from tests.mirror.world import BLOCK, Bare, World, git
from tests.support.programs import TOOLS

# Files in the mirrored folder, commits waiting, and how many times faster the mirror must be.
EXPORTS = [(2_000, 1, 7), (20_000, 1, 30), (2_000, 20, 20)]
MONOREPOS = (20_000, 200_000)
FOLDER_FILES = 2_000
# Imports that wait for an export, and how many times longer the next may take at the most.
BACKLOGS, BACKLOG_TARGET = (0, 120, 360), 1.5

# A child's peak memory starts at its parent's, so the command is started by a small process.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def path_of(number: int) -> str:
    return f"lib/p{number // 2000}/m{number // 50 % 40}/f{number}.py"


def source(number: int) -> str:
    lines = "".join(f"value_{number}_{line} = {line}\n" for line in range(30))
    return "import corp.widgets\n" + BLOCK * (number % 10 == 0) + lines


def pullwright(world: World, name: str, *options: str) -> tuple[float, float]:
    """Seconds, and the megabytes of the largest process."""
    command = [Path(sys.executable).with_name("pullwright"), "mirror", name, world.file, *options]
    command += ["--cache-dir", world.root / "cache"]
    # Python's bytecode is one of the warm caches, as it is in an installed package.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(world.root.parent / "pyc")}
    seconds, peak = subprocess.check_output(
        [sys.executable, "-S", "-c", _MEASURED, *command], env=env
    ).split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def export_times(root: Path, files: int, commits: int, runs: int) -> tuple[float, float]:
    world, theirs = World(root), Bare(root / "theirs.git")
    copybara = Copybara(TOOLS / "copybara/bin/copybara", root / "copybara", world.internal.path, theirs.path)
    world.internal.commit({path_of(number): source(number) for number in range(files)})
    pullwright(world, "export", "--init")
    copybara.export(init=True)
    ours, others = [], []
    # The first round is not counted: it warms both caches.
    for run in range(runs + 1):
        for number in range(commits if run else 1):
            world.internal.commit({path_of(number * 50): source(number * 50) + f"run = {run}\n"})
        ours.append(pullwright(world, "export")[0])
        start = time.perf_counter()
        copybara.export()
        others.append(time.perf_counter() - start)
        if git(world.public.path, "log", "--format=%T") != git(theirs.path, "log", "--format=%T"):
            sys.exit("the two tools exported different trees")
    return statistics.median(ours[1:]), statistics.median(others[1:])


def import_cost(root: Path, files: int, runs: int) -> tuple[float, float, float, float]:
    """Seconds and megabytes with a warm cache, and then with none."""
    world = World(root)
    tree = {path_of(number): source(number) for number in range(FOLDER_FILES)}
    world.internal.commit(tree | {f"/{path_of(n)}": f"other = {n}\n" for n in range(files - FOLDER_FILES)})
    world.open("setup").export(init=True)
    costs = []
    for number in range(1, runs + 2):
        world.internal.commit({f"/{path_of(number)}": "the monorepo moves on\n"})
        public = path_of(number * 10).replace("lib/", "src/")
        pull = world.pull(number, {public: world.public.git("show", f"main:{public}") + "\nwidgets.go()\n"})
        costs.append(pullwright(world, "import", "--ref", pull.ref, "--pr", str(number)))
        if not world.mirror.export().landed:
            sys.exit("the pull request did not land")
    return statistics.median(c[0] for c in costs[1:]), max(c[1] for c in costs[1:]), *costs[0]


def git_processes(world: World, pull: PullChange) -> int:
    """How many times an import starts git, which does not depend on the machine's load."""
    with mock.patch.object(subprocess, "Popen", wraps=subprocess.Popen) as started:
        world.mirror.import_pull(pull)
    return started.call_count


def backlog_costs(root: Path, runs: int) -> Iterator[tuple[float, int]]:
    """The seconds and the git processes of an import, behind each number of imports that are not exported."""
    world, numbers = World(root), itertools.count(1)
    world.internal.commit({path_of(number): source(number) for number in range(FOLDER_FILES)})
    world.mirror.export(init=True)

    def next_pull() -> PullChange:
        public = path_of(number := next(numbers)).replace("lib/", "src/")
        return world.pull(number, {public: world.public.git("show", f"main:{public}") + "\nwidgets.go()\n"})

    waiting = 0
    for backlog in BACKLOGS:
        for _ in range(backlog - waiting):
            world.mirror.import_pull(next_pull())
        # The first is not counted: it warms Python's bytecode.
        times = [pullwright(world, "import", "--pr", str(next_pull().number))[0] for _ in range(runs + 1)]
        yield statistics.median(times[1:]), git_processes(world, next_pull())
        waiting = max(backlog, waiting) + runs + 2


def backlog_is_flat(root: Path, runs: int) -> bool:
    print("| Imports waiting | Time of the next | Git processes |\n|---|---|---|")
    costs = []
    for backlog, cost in zip(BACKLOGS, backlog_costs(root, runs), strict=True):
        print("| {} | {:.2f} s | {} |".format(backlog, *cost), flush=True)
        costs.append(cost)
    ratio = costs[-1][0] / costs[0][0]
    print(f"\nThe last takes {ratio:.2f} times as long as the first. The target is at most {BACKLOG_TARGET}.")
    return ratio <= BACKLOG_TARGET and costs[-1][1] <= costs[0][1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--backlog", action="store_true", help="measure only imports behind a backlog")
    options = parser.parse_args()
    runs = options.runs
    if options.backlog:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if backlog_is_flat(Path(tempfile.mkdtemp(dir=scratch)), runs) else 1
    if not (TOOLS / "copybara").exists():
        sys.exit("Copybara is missing; run .ci/install copybara")
    met = []
    print(f"{os.cpu_count()} cores, {platform.machine()}, {git('.', '--version')}, median of {runs} runs.\n")
    with tempfile.TemporaryDirectory() as scratch:
        print("| Export | Pullwright | Copybara | Times faster | Target |\n|---|---|---|---|---|")
        for files, commits, target in EXPORTS:
            root = Path(tempfile.mkdtemp(dir=scratch))
            ours, theirs = export_times(root, files, commits, runs)
            met.append(theirs / ours >= target)
            what = f"{commits} commit{'s' * (commits > 1)}, {files:,} files"
            print(f"| {what} | {ours:.2f} s | {theirs:.1f} s | {theirs / ours:.1f} | {target} |", flush=True)
        print("\n| Import into | Time | Memory | Cold time | Cold memory |\n|---|---|---|---|---|")
        costs = [import_cost(Path(tempfile.mkdtemp(dir=scratch)), files, runs) for files in MONOREPOS]
    for files, cost in zip(MONOREPOS, costs, strict=True):
        print("| {:,} files | {:.2f} s | {:.0f} MB | {:.1f} s | {:.0f} MB |".format(files, *cost))
    ratio = costs[1][0] / costs[0][0]
    print(f"\nThe larger import takes {ratio:.2f} times as long. The target is at most 2, in under 300 MB.\n")
    with tempfile.TemporaryDirectory() as scratch:
        met.append(backlog_is_flat(Path(tempfile.mkdtemp(dir=scratch)), runs))
    return 0 if all(met) and ratio <= 2 and costs[1][1] < 300 else 1


if __name__ == "__main__":
    sys.exit(main())
