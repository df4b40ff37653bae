"""Adds an ended run's tests to the history, and notes on its result how the quarantines stand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.jobs.artifacts.timings import TimedTest
from bot.model.flakes import Failures, Report
from bot.model.runs import Run, RunResult
from bot.model.scheduling import RunFingerprint
from bot.policy.runs import flakes
from bot.service.runs.flakes import history, quarantines


@dataclass(frozen=True)
class Tested:
    """What a run's reports say, ready to be stored."""

    fingerprint: RunFingerprint
    suite: bytes
    failures: Failures


def summarise(fingerprint: RunFingerprint, result: RunResult, times: Sequence[TimedTest]) -> Tested | None:
    """Pack a run's tests. None if too many failed. It blocks, so call it before the transaction."""
    named = (*result.failed_tests, *result.members_failed_tests, *result.quarantined)
    failed = {test.name for test in named} | {test.name for test in times if test.failed}
    if not times or max(len(failed), result.failures) > flakes.MAX_FAILURES:
        return None
    failures = Failures(tuple(sorted(failed)), tuple(test.name for test in result.quarantined))
    return Tested(fingerprint, flakes.pack([*failed, *(test.name for test in times)]), failures)


def record(
    connection: Connection, run: Run, result: RunResult, tested: Tested, rules: Rules | None, now: datetime
) -> None:
    asked, fingerprint = run.request, tested.fingerprint
    report = Report(
        asked.id, asked.job, asked.commit, fingerprint.tree, fingerprint.setting, now,
        history.digest_of(tested.suite), tested.failures, result.chip_hours, result.log_is_private,
    )  # fmt: skip
    if history.add(connection, run.repo_id, report, tested.suite):
        listed = flakes.covering(rules, asked.job)
        quarantines.count(connection, run.repo_id, report, listed, flakes.Finder(listed)(tested.suite))


def with_notes(
    connection: Connection, run: Run, result: RunResult, rules: Rules | None, now: datetime
) -> RunResult:
    """Name the job's quarantined tests that are healthy again, and its failed ones whose date has passed."""
    if run.request.part or not result.tests:
        return result
    own, failed = flakes.covering(rules, run.request.job), {test.name for test in result.failed_tests}
    found = [
        one for one in quarantines.with_states(connection, run.repo_id, rules, now, False) if one.test in own
    ]
    aside = {test.name for test in result.quarantined}
    return replace(
        result,
        healthy_tests=tuple(one.test for one in found if one.state == "healthy" and one.test not in aside),
        lapsed_tests=tuple(one.test for one in found if one.state == "lapsed" and one.test in failed),
    )
