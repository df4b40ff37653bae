"""Rules out chance and the base before a member is blamed for a failure, and says what it clashes with."""

from datetime import timedelta

from bot.model.queue import BaseChange, Member, QueueRun, Removal
from bot.policy.queue.base import Health
from bot.policy.queue.evidence import (
    STRIKES,
    Evidence,
    failing_tests,
    passed,
    strikes,
    tested_at,
    trailing_failures,
)
from bot.policy.queue.line import overlap

BASE_PASS_LASTS = timedelta(hours=24)
MOST_CLASHES = 5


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


def _clashes(evidence: Evidence, member: Member, failure: QueueRun) -> list[BaseChange]:
    history = evidence.snapshot.history
    tests = failure.result.failed_tests if failure.result and not failure.result.log_is_private else ()
    test_files = [test.path for test in tests if test.path]
    own = evidence.verdicts_with(member.head, failure.job)
    if last_pass := next(filter(passed, reversed(own)), None):
        commits = [change.commit for change in history]
        since = history[commits.index(last_pass.base) + 1 :] if last_pass.base in commits else history
        suspects = [change for change in since if change.head not in last_pass.heads]
        suspects = [
            change for change in suspects if evidence.may_affect(failure.job, change.files)
        ] or suspects
    else:
        # It may simply be broken, so name only what it was queued with or behind, and shares a file with.
        queued = {head for run in evidence.runs if run.created_at >= member.ready_at for head in run.heads}
        files = [*test_files, *(member.files or ())]
        suspects = [change for change in history if change.head in queued and overlap(change.files, files)]
    newest_first = suspects[::-1]
    return sorted(
        newest_first,
        key=lambda change: (
            not overlap(change.files or (), test_files),
            not overlap(change.files or (), member.files or ()),
        ),
    )


def removal(evidence: Evidence, member: Member, failure: QueueRun) -> Removal:
    clashes = tuple(_clashes(evidence, member, failure)[:MOST_CLASHES])
    return Removal(
        member.number, member.commit, "failed", failure.job, failure.id, failing_tests(failure), (), clashes
    )
