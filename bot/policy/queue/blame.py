"""Rules out chance and the base before a member is blamed for a failure, and says what it clashes with."""

from datetime import timedelta

from bot.model.queue.decision import BaseChange, Member, QueueRun, Removal
from bot.policy.queue.base import Health
from bot.policy.queue.evidence import (
    STRIKES,
    Evidence,
    failing_tests,
    really_passed,
    strikes,
    tested_at,
    trailing_failures,
)
from bot.policy.queue.line import overlap

BASE_PASS_LASTS = timedelta(hours=24)
MAX_CLASHES = 5


def _are_unrelated(failures: list[QueueRun]) -> bool:
    """Tell whether these failures all name their failing tests, and have none in common."""
    named = [{test.name for test in run.result.failed_tests} for run in failures if run.result]
    return all(named) and not set.intersection(*named)


def base_pass(evidence: Evidence, health: Health, failures: list[QueueRun]) -> QueueRun | None:
    """Return the pass that shows that the base is not the cause of these failures, if there is one.

    It must be on the base's own tree, as `when.paths` may miss a file that matters. It must be newer than
    the first failure if the world outside may have changed: the job is not repeatable, or others fail alike.
    """
    first = failures[0]
    run = health.green.get(first.job)
    if run is None or run.tree != health.base.tree:
        return None
    if min(run.created_at, tested_at(run)) >= first.created_at:
        return run
    earlier = [other for other in evidence.verdicts(first.job) if other.created_at <= first.created_at]
    others_fail = any(
        other.by_queue and not ({*other.heads} & {*first.heads} or _are_unrelated([other, first]))
        for other in trailing_failures(earlier)
    )
    is_recent = first.created_at - tested_at(run) < BASE_PASS_LASTS
    return run if is_recent and run.repeatable and not others_fail else None


def is_proven(failures: list[QueueRun], on_base: QueueRun) -> bool:
    """Tell whether the failures are the member's own.

    The last must have begun after the base passed, or an outage that has since ended could explain them.
    Failures with no failing test in common look like separate flakes, and take one more.
    """
    return strikes(failures) >= STRIKES + _are_unrelated(failures) and failures[-1].created_at >= tested_at(
        on_base
    )


def _clashes(
    evidence: Evidence, member: Member, failure: QueueRun, last_pass: QueueRun | None
) -> list[BaseChange]:
    """Return what reached the base since the member passed or, if it never has, since it forked."""
    history = evidence.snapshot.history
    tests = failure.result.failed_tests if failure.result and not failure.result.log_is_private else ()
    test_files = [test.path for test in tests if test.path]
    commits, start = [change.commit for change in history], last_pass.base if last_pass else member.forked_at
    since = history[commits.index(start) + 1 :] if start in commits else history
    unseen = [change for change in since if not (last_pass and change.head in last_pass.heads)]
    suspects = [change for change in unseen if evidence.may_affect(failure.job, change.files)]
    suspects = suspects or (unseen if last_pass else [])
    newest_first = suspects[::-1]
    return sorted(
        newest_first,
        key=lambda change: (
            not overlap(change.files or (), test_files),
            not overlap(change.files or (), member.files or ()),
        ),
    )


def removal(evidence: Evidence, member: Member, failure: QueueRun) -> Removal:
    last_pass = next(filter(really_passed, reversed(evidence.verdicts_with(member.head, failure.job))), None)
    return Removal(
        member.number,
        member.commit,
        "failed",
        failure.job,
        failure.id,
        failing_tests(failure),
        clashes_with=tuple(_clashes(evidence, member, failure, last_pass)[:MAX_CLASHES]),
        never_passed=last_pass is None,
    )
