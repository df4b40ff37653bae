"""Run all parts, or those named. Exits 1 if a target is missed."""

import argparse
import asyncio
import importlib
import os
import sys

from benchmarks.server.isolation import isolate

PARTS = ("calls", "startup", "intake", "latency", "growth", "memory")


async def _run(parts):
    figures = []
    for part in parts:
        async for figure in importlib.import_module(f"benchmarks.server.{part}").measure():
            figures.append(figure)
            print(figure, flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    isolate()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    return int(not all(figure.met for figure in asyncio.run(_run(parts))))


if __name__ == "__main__":
    sys.exit(main())
