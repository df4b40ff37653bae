"""Finds flaky tests in stored results, ranks them, and tells how each quarantine stands.

A test is flaky where it both failed and passed in one job, on one tree. No I/O, and no clock.
"""

import hashlib
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from bot.config.rules.job_checks import checks_by_name
from bot.config.rules.quarantine import QuarantineRule
from bot.config.rules.schema import Rules
from bot.model.flakes import Report, Streak
from bot.model.runs import TRIAL, Run, RunResult

HEALTHY_AFTER = 30
"""How many runs in a row a quarantined test must pass, in every job that runs it, to be called healthy."""
MAX_FAILURES = 50
"""A run with more failed tests says little about any one of them, and is not kept."""

Outcome = Literal["passed", "failed", "flaky"]
State = Literal["lapsed", "healthy", "held"]
Suites = Mapping[str, bytes]
"""For each suite's digest, its tests as `pack` gives them."""


def _key(test: str) -> bytes:
    return hashlib.blake2b(test.encode(errors="replace"), digest_size=8).digest()


def pack(tests: Iterable[str]) -> bytes:
    """Pack a set of tests into eight bytes each."""
    return b"".join(sorted(set(map(_key, tests))))


class Finder:
    """Finds which of some tests a packed suite has."""

    def __init__(self, tests: Iterable[str]) -> None:
        self._names: dict[int, str] = {struct.unpack("Q", _key(test))[0]: test for test in tests}

    def __call__(self, suite: bytes) -> set[str]:
        return {self._names[key] for key in self._names.keys() & memoryview(suite).cast("Q")}


def is_evidence(run: Run, result: RunResult) -> bool:
    """Tell whether a run's tests count. Untrusted code can forge a report, and a rehearsal has no chips."""
    asked = run.request
    is_real = not (asked.rehearsal_only or (result.rehearsal and not result.rehearsal.passed))
    has_run = result.tests > 0 and not (result.reused or result.infrastructure)
    return asked.trusted and is_real and has_run and not (asked.trial or asked.bisect)


def with_flakes(on_tree: Sequence[Report], suites: Suites) -> list[Report]:
    """Mark the failures that another of these reports contradicts. All are of one job, tree and setting."""
    find = Finder({test for report in on_tree for test in report.failures.tests})
    ran = {digest: find(suite) for digest, suite in suites.items()}
    passed = {test for one in on_tree for test in ran[one.suite].difference(one.failures.tests)}

    def marked(report: Report) -> Report:
        flaky = tuple(
            test for test in report.failures.tests if test in passed or test in report.failures.flaky
        )
        return replace(report, failures=replace(report.failures, flaky=flaky))

    return list(map(marked, on_tree))


def waste(report: Report) -> dict[str, float]:
    """Share a run's chip-hours among its failed tests, if nothing but flakes made it fail."""
    fatal = set(report.failures.tests).difference(report.failures.quarantined)
    return (
        {test: report.chip_hours / len(fatal) for test in fatal} if fatal <= {*report.failures.flaky} else {}
    )


def outcome(report: Report, test: str) -> Outcome:
    return (
        "flaky" if test in report.failures.flaky else "failed" if test in report.failures.tests else "passed"
    )


@dataclass(frozen=True)
class FlakyTest:
    test: str
    job: str
    runs: int
    flakes: int
    chip_hours: float
    last_flake: datetime

    @property
    def rate(self) -> float:
        return self.flakes / self.runs


def flaky_tests(job: str, reports: Sequence[Report], ran: Mapping[str, Collection[str]]) -> list[FlakyTest]:
    """Sum up one job's reports, oldest first. `ran` gives the flaky tests that each suite has."""
    runs, flakes, wasted = Counter[str](), Counter[str](), defaultdict[str, float](float)
    for suite, times in Counter(report.suite for report in reports).items():
        runs.update(dict.fromkeys(ran[suite], times))
    last: dict[str, datetime] = {}
    for report in reports:
        if flaky := report.failures.flaky:
            flakes.update(flaky)
            last |= dict.fromkeys(flaky, report.at)
            for test, chip_hours in waste(report).items():
                wasted[test] += chip_hours
    return [
        FlakyTest(test, job, runs[test], count, wasted[test], last[test]) for test, count in flakes.items()
    ]


def _covering(rules: Rules, named: Mapping[str, Collection[str]], job: str) -> dict[str, QuarantineRule]:
    names = {name for name, checks in named.items() if job in checks}
    return {test: rule for test, rule in rules.quarantine.items() if not rule.jobs or names & {*rule.jobs}}


def covering(rules: Rules | None, job: str) -> dict[str, QuarantineRule]:
    """Return the quarantines that are written for a job's check, including those that have lapsed."""
    if rules is None or not rules.quarantine:
        return {}
    return _covering(rules, checks_by_name(rules.jobs), job.removesuffix(TRIAL))


def in_force(rules: Rules | None, job: str, now: datetime) -> frozenset[str]:
    return frozenset(test for test, rule in covering(rules, job).items() if not rule.has_lapsed(now))


@dataclass(frozen=True)
class Quarantine:
    test: str
    rule: QuarantineRule
    state: State
    passes: int | None
    """Its shortest streak among its jobs. None if it has not run, or the reader may not know."""
    jobs: tuple[str, ...]
    """The checks in which it holds."""
    seen_in: tuple[str, ...]
    """Those that have run the test since, as far as the reader may know."""


def quarantines(rules: Rules, streaks: Iterable[Streak], now: datetime, for_member: bool) -> list[Quarantine]:
    """Tell how each quarantine stands. Only members learn anything that rests on a members-only run."""
    named = checks_by_name(rules.jobs)
    covered, own = (
        {job: _covering(rules, named, job) for job in rules.all_jobs},
        defaultdict[str, list[Streak]](list),
    )
    for streak in streaks:
        if streak.test in covered.get(streak.job, ()):
            own[streak.test].append(streak)

    def with_state(test: str, rule: QuarantineRule) -> Quarantine:
        is_secret = not for_member and any(one.members_only for one in own[test])
        passes = None if is_secret else min((one.passes for one in own[test]), default=None)
        state: State = "healthy" if (passes or 0) >= HEALTHY_AFTER else "held"
        jobs = tuple(job for job, tests in covered.items() if test in tests)
        seen_in = tuple(sorted(one.job for one in own[test] if for_member or not one.members_only))
        return Quarantine(test, rule, "lapsed" if rule.has_lapsed(now) else state, passes, jobs, seen_in)

    return [with_state(test, rule) for test, rule in rules.quarantine.items()]
