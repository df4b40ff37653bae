"""Divides a job's test files among its shards, by how long each file took before."""

import heapq
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from bot.config.rules.jobs import JobRule
from bot.git import GitError
from bot.jobs import source
from bot.jobs.artifacts.timings import TimedTest
from bot.jobs.request import InfrastructureDown, Unrunnable, Work

MAX_TEST_FILES = 10_000
# Importing a file takes time too, and so files that report no time at all are still spread out.
_LEAST_SECONDS = 0.1


def matching(work: Work, rule: JobRule, cache: Path) -> list[str]:
    """List the tested commit's files that match `test_files`. It blocks."""
    try:
        listed = source.tested_files(work, cache)
    except GitError as error:
        raise InfrastructureDown("The commit could not be fetched.") from error
    files = sorted(GitIgnoreSpec.from_lines(rule.test_files).match_files(listed))
    if not 0 < len(files) <= MAX_TEST_FILES:
        raise Unrunnable(
            f"`test_files` must match 1 to {MAX_TEST_FILES:,} files, and matches {len(files):,}."
        )
    if odd := next((name for name in files if not name.isprintable() or name[0] in "-@"), None):
        raise Unrunnable(f"The test file {odd[:100]!r} has a name that cannot be given as an argument.")
    return files


def divide(files: Sequence[str], seconds: Mapping[str, float], shards: int) -> list[tuple[str, ...]]:
    """Give each file, longest first, to the shard with the least so far. A new file counts as the median.

    No shard is left empty, since a test runner that is given no file runs them all.
    """
    usual = statistics.median([seconds[name] for name in files if name in seconds] or [1])
    costs = {name: max(_LEAST_SECONDS, seconds.get(name, usual)) for name in files}
    shares: list[list[str]] = [[] for _ in range(min(shards, len(files)))]
    loads = [(0.0, index) for index in range(len(shares))]
    for name in sorted(files, key=lambda name: -costs[name]):
        load, index = loads[0]
        shares[index].append(name)
        heapq.heapreplace(loads, (load + costs[name], index))
    return [tuple(sorted(share)) for share in shares]


def _words(path: str) -> tuple[str, ...]:
    folder, _, name = path.rpartition("/")
    return tuple(filter(None, f"{folder}/{name.rpartition('.')[0] or name}".replace("/", ".").split(".")))


def seconds_by_file(files: Iterable[str], tests: Iterable[TimedTest]) -> dict[str, float]:
    """Add up the tests' times for each of these files.

    Most reports name no file, only a class such as `tests.dot_test.DotTest`, from whichever folder the tests
    ran in. So a test belongs to the one file whose path ends as its name begins.
    """
    endings = defaultdict(list)
    for name in files:
        words = _words(name)
        for start in range(len(words)):
            endings[words[start:]].append(name)
    seconds: defaultdict[str, float] = defaultdict(float)
    for test in tests:
        words = tuple(test.name.replace("/", ".").split(".")[:20])
        guesses = (_words(test.file), *(words[:end] for end in range(len(words), 0, -1)))
        if len(fitting := next((endings[each] for each in guesses if each in endings), [])) == 1:
            seconds[fitting[0]] += test.seconds
    return {name: round(total, 2) for name, total in seconds.items()}
