"""Finds what earlier runs say about a run: a pass to reuse, flaky tests, and failures on the base.

It uses no I/O and no clock.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import assert_never

from bot.model.runs import Run, RunResult
from bot.model.scheduling import Precedent, RunFingerprint
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Subject, Suspect
from bot.policy.runs.quarantines import no_longer_excused

Earlier = Sequence[tuple[RunFingerprint, Run]]
"""Runs that have ended, oldest first."""


def _precedent(run: Run, tests: Sequence[str] = ()) -> Precedent:
    return Precedent(run.request.id, run.request.commit, run.ended_at or run.created_at, tuple(tests))


def _is_verdict(result: RunResult) -> bool:
    """Tell whether a result says anything about the code."""
    return bool(result.ran_on) and result.conclusion != "cancelled" and not result.infrastructure


def _ran_as_asked(result: RunResult) -> bool:
    return _is_verdict(result) and not (result.rehearsal and not result.rehearsal.passed)


def _may_speak_for(source: Run, run: Run) -> bool:
    """Tell whether one run's result is evidence about another.

    Untrusted code can forge its result, so it counts only for untrusted runs of the same pull request.
    """
    if source.repo_id != run.repo_id or source.request.id == run.request.id:
        return False
    same = (source.subject, source.request.heads) == (run.subject, run.request.heads)
    return source.request.trusted or (not run.request.trusted and same)


def _may_reuse(subject: Subject) -> bool:
    """Tell whether an earlier pass can replace a run. A schedule exists to test the same code again."""
    match subject:
        case PullHead() | QueueCandidate():
            return True
        case BranchTip():
            return subject.trigger == "landed"
        case Suspect():
            return False
        case _:
            assert_never(subject)


def _has_base(subject: Subject) -> bool:
    """Tell whether the subject is a change to a base branch, which may have been failing already.

    The merge queue rules out its base with runs of its own.
    """
    match subject:
        case PullHead():
            return True
        case BranchTip() | QueueCandidate() | Suspect():
            return False
        case _:
            assert_never(subject)


def pass_to_reuse(
    run: Run,
    fingerprint: RunFingerprint,
    earlier: Earlier,
    lasts: timedelta,
    now: datetime,
    quarantine: Collection[str] = (),
) -> Run | None:
    """Return the newest pass with the same fingerprint, unless such a run has failed since.

    A pass that a quarantine allowed is reused only while its failed tests are still in `quarantine`.
    """
    if not (run.request.reusable and fingerprint.reuse_key) or not _may_reuse(run.subject):
        return None
    same = [
        (other.ended_at, other.result, other)
        for its, other in earlier
        if its.reuse_key == fingerprint.reuse_key and other.ended_at and other.result
    ]
    for ended_at, result, other in sorted(same, key=lambda each: each[0], reverse=True):
        # A reused pass is no new evidence, and must not put off the expiry.
        if _is_verdict(result) and not result.reused:
            # Outputs often tell what changed since the base, which the tree does not determine.
            if result.conclusion != "success" or result.outputs or now - ended_at >= lasts:
                return None
            if no_longer_excused(result, quarantine):
                return None
            if _may_speak_for(other, run):
                return other
    return None


def reused(source: Run) -> RunResult:
    """Build the result of a run that reuses the pass of `source`."""
    assert source.result
    return replace(
        source.result,
        reused=source.result.reused or _precedent(source),
        seconds=0,
        chip_hours=0,
        preemptions=0,
        retries=0,
        log_tail="",
        healthy_tests=(),
    )


def _failed(result: RunResult) -> list[str]:
    return [] if result.log_is_private else [test.name for test in result.failed_tests]


def _passed_in(result: RunResult, failing: RunResult) -> list[str]:
    """Return the failing tests that passed in this other run. Reports keep only the names of failures."""
    if result.conclusion == "success":
        all_ran = result.tests >= failing.tests
    else:
        all_ran = result.tests == failing.tests and 0 < result.failures == len(_failed(result))
    failed_too = {*_failed(result), *(test.name for test in result.quarantined)}
    return [name for name in _failed(failing) if name not in failed_too] if all_ran else []


def _flaky(run: Run, fingerprint: RunFingerprint, result: RunResult, earlier: Earlier) -> Precedent | None:
    witness, names = None, list[str]()
    for its, other in earlier:
        same = (its.tree, its.setting) == (fingerprint.tree, fingerprint.setting) and _may_speak_for(
            other, run
        )
        if same and (theirs := other.result) and _ran_as_asked(theirs) and not theirs.reused:
            differing = [*_passed_in(theirs, result), *_passed_in(result, theirs)]
            is_opposite = (theirs.conclusion == "success") != (result.conclusion == "success")
            # A quarantine can turn the same failure into a pass.
            if differing or (is_opposite and not (theirs.quarantined or result.quarantined)):
                witness, names = other, names + differing
    return _precedent(witness, sorted(set(names))) if witness else None


def _fails_on_base(run: Run, result: RunResult, on_branch: Sequence[Run]) -> Precedent | None:
    judged = [
        other
        for other in on_branch
        if other.request.base == run.request.base and not other.request.start
        if other.result and _ran_as_asked(other.result)
    ]
    exact = [other for other in judged if other.request.commit == run.request.base_commit]
    if not _has_base(run.subject) or result.conclusion == "success" or not judged:
        return None
    base = (exact or judged)[-1]
    if base.result is None or base.result.conclusion == "success":
        return None
    ours, theirs = _failed(result), _failed(base.result)
    shared = [name for name in ours if name in theirs]
    return _precedent(base, shared) if shared or not (ours and theirs) else None


def with_history(
    run: Run, fingerprint: RunFingerprint, result: RunResult, earlier: Earlier, on_branch: Sequence[Run]
) -> RunResult:
    """Note on a result whether it is flaky, or fails on the base too. The conclusion never changes.

    `on_branch` are the same job's runs on the default branch, oldest first.
    """
    if not _ran_as_asked(result):
        return result
    return replace(
        result,
        flaky=result.flaky or _flaky(run, fingerprint, result, earlier),
        fails_on_base=_fails_on_base(run, result, on_branch),
    )
