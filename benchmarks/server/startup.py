"""How long the commands that people wait for take, beside importing the libraries that any bot needs."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.server.figure import Figure
from benchmarks.server.process import scratch_folder
from benchmarks.server.recording import RULES

ROUNDS = 21


def _seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


async def measure():
    program = Path(sys.executable).with_name("pullwright")
    with scratch_folder() as folder:
        (rules := folder / "pullwright.yaml").write_text("version: 1\n" + RULES)
        commands = [
            (sys.executable, "-c", "import aiohttp, gidgethub"),
            (program, "--help"),
            (program, "check", rules),
        ]
        rounds = [[_seconds(*command) for command in commands] for _ in range(ROUNDS)]
    base, usage, check = (statistics.median(column) for column in zip(*rounds, strict=True))
    for name, seconds, target in (("--help", usage, 0.6), ("check", check, 1.4)):
        detail = f"{1000 * seconds:.0f} and {1000 * base:.0f} ms"
        yield Figure(
            f"`{name}`, as a share of importing aiohttp and gidgethub", seconds / base, target, detail=detail
        )
