"""Applies the quarantine to how a VM's job ended. Every run's verdict is made from what this leaves."""

import re
from collections.abc import Collection
from dataclasses import replace

from bot.jobs.results.outputs import WorkerEnding
from bot.model.runs import FailedTest

# How pytest-xdist and Bazel report a process that died, as if it were a failed test.
_CRASH = re.compile(r"worker '[^']*' crashed|exited with error code")
# What pytest prints for `-x` or `--maxfail`, which may come from its configuration and not the script.
_STOPPED_EARLY = re.compile(r"stopping after \d+ failures !")


def stopped_early(log: str) -> bool:
    """Tell whether the test runner gave up after a failure, so that other tests never ran."""
    return bool(_STOPPED_EARLY.search(log))


def set_aside(ending: WorkerEnding, names: Collection[str]) -> tuple[WorkerEnding, list[FailedTest]]:
    """Take the quarantined tests' failures out of an ending, and return them beside it.

    The script's status is forgiven only if those failures explain it. A problem is never forgiven.
    """
    tally = ending.tally
    aside = [test for test in tally.failed_tests if test.name in names and not _CRASH.search(test.message)]
    if not aside:
        return ending, []
    left = replace(
        tally,
        failures=tally.failures - len(aside) + tally.unnamed_failures,
        failed_tests=[test for test in tally.failed_tests if test not in aside],
    )
    is_explained = ending.failed_by_tests and not (left.failures or ending.problem)
    return replace(ending, tally=left, status=0 if is_explained else ending.status), aside
