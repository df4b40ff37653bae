"""Reads finished runs in the light of today's quarantines, which may differ from those that they ran under.

Stored results never change. A pass that a quarantine allowed counts only while that quarantine holds.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime

from bot.config.rules.schema import Rules
from bot.model.runs import FailedTest, Run, RunResult
from bot.policy.runs import flakes
from bot.text import flakes as text


def no_longer_excused(result: RunResult | None, in_force: Collection[str]) -> tuple[FailedTest, ...]:
    """Return the failed tests that a pass excused, and that are not in quarantine any more."""
    if result is None or result.conclusion != "success":
        return ()
    return tuple(test for test in result.quarantined if test.name not in in_force)


def has_expired(rules: Rules, job: str, result: RunResult | None, now: datetime) -> bool:
    """Tell whether a result is a pass that rests on a quarantine which has lapsed or been lifted."""
    return bool(result and result.quarantined and no_longer_excused(result, flakes.in_force(rules, job, now)))


def first_expiry(rules: Rules, results: Iterable[tuple[str, RunResult | None]]) -> datetime | None:
    """Return when the first of these jobs' passes expires, unless the rules change before then."""
    ends = (
        rule.ends_at
        for job, result in results
        if result and result.conclusion == "success" and result.quarantined
        for test, rule in flakes.covering(rules, job).items()
        if any(one.name == test for one in result.quarantined)
    )
    return min(ends, default=None)


def _is_excused_now(result: RunResult, in_force: Collection[str]) -> bool:
    """Tell whether a run failed only in tests that have been put in quarantine since."""
    failed = (*result.failed_tests, *result.members_failed_tests)
    is_whole = result.conclusion == "failure" and 0 < result.failures <= len(failed)
    return is_whole and not result.failed_despite_quarantine and all(one.name in in_force for one in failed)


def as_of(run: Run, rules: Rules, now: datetime) -> Run:
    """Return a pull request's run as it counts now.

    An expired pass is a failure. A failure is never turned into a pass: only a new run can show that the
    quarantined tests explain the script's status.
    """
    result = run.result
    if result is None or not (result.quarantined or (result.failures and rules.quarantine)):
        return run
    in_force = flakes.in_force(rules, run.request.job, now)
    # After a rehearsal the job itself is still to run, under the quarantines of that time.
    if (failed := no_longer_excused(result, in_force)) and not run.request.rehearsal_only:
        result = replace(
            result,
            conclusion="failure",
            reason=text.ENDED_SINCE,
            failures=len(failed),
            failed_tests=() if result.log_is_private else failed,
            members_failed_tests=failed if result.log_is_private else (),
            quarantined=tuple(test for test in result.quarantined if test not in failed),
        )
        return replace(run, result=result, quarantine_since="ended")
    return replace(run, quarantine_since="begun") if _is_excused_now(result, in_force) else run
