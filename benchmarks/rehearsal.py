"""Rehearses planted faults and valid programs as jobs, for the table in docs/internals/benchmarks.md.

    .venv/bin/python -m benchmarks.rehearsal [--newest] [NAME...]

`--newest` needs `.ci/install newest-jax`.
"""

import argparse
import asyncio
import os
import tempfile
from collections import Counter
from pathlib import Path

from bot.jobs.dispatch import Runners
from tests.jobs.project import Project, server
from tests.support.programs import TOOLS

PROGRAMS = Path(__file__).with_name("rehearsal_programs.py")


async def measure(folder, programs, setup, verbose):
    project = Project(folder / "programs")
    project.commit({"programs.py": PROGRAMS.read_text()})
    pool = {"sandbox": False, "accelerators": ["v4", "v5e", "v5p", "v6e", "tpu7x"]}
    runners, refused = Runners(server(pool), folder / "data", None), Counter()
    for name, (is_fault, accelerator, _) in programs.items():
        rule = {"accelerator": accelerator, "rehearse": True, "setup": setup, "timeout": "2m"}
        work = project.work(rule | {"run": f"python programs.py {name}"})
        result = await runners.rehearse(work, asyncio.Event(), lambda: asyncio.sleep(0))
        passed = result.rehearsal.passed
        refused[is_fault] += not passed
        verdict = (("REFUSED", "passed"), ("caught", "MISSED"))[is_fault][passed]
        print(f"{name:46} {accelerator:8} {verdict:8} {result.rehearsal.phase or '':13} {result.seconds:5} s")
        if verbose and not passed:
            print(result.rehearsal.fault or result.log_tail[-1500:])
    labels = Counter(is_fault for is_fault, _, _ in programs.values())
    print(f"Caught {refused[True]} of {labels[True]} faults.")
    print(f"Refused {refused[False]} of {labels[False]} valid programs.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--newest", action="store_true", help="use the newest JAX, not this Python's")
    parser.add_argument("--verbose", action="store_true", help="say why each one was refused")
    options = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")
    from benchmarks.rehearsal_programs import PROGRAMS as everything

    if options.newest and not (TOOLS / "newest-jax").exists():
        parser.error("run `.ci/install newest-jax` first")
    setup = f'export PATH="{TOOLS}/newest-jax/bin:$PATH"' if options.newest else ""
    programs = {name: everything[name] for name in options.names or everything}
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), programs, setup, options.verbose))


if __name__ == "__main__":
    main()
