"""Rules out chance and the base before a member is blamed for a failure, and says what it clashes with."""

from datetime import timedelta

from bot.model.queue import BaseChange, Member, QueueRun, Removal
from bot.policy.queue.base import Health
from bot.policy.queue.evidence import STRIKES, Evidence, failing_tests, passed, tested_at
from bot.policy.queue.line import overlap

BASE_PASS_LASTS = timedelta(hours=24)
MOST_CLASHES = 5


def _is_hermetic(evidence: Evidence, job: str) -> bool:
    """Tell whether the job's result depends on the tree alone, so that a pass holds for a while."""
    rule = evidence.rules.get(job)
    if rule is None or rule.is_external:
        return False
    return not (rule.network or rule.secrets or rule.identity) if rule.reuse is None else rule.reuse


def base_pass(evidence: Evidence, health: Health, failures: list[QueueRun]) -> QueueRun | None:
    """Return the pass that shows that the base is not the cause of these failures, if there is one.

    It must be on the base's own tree, as `when.paths` may miss a file that matters. It must be newer than
    the first failure if the world outside may have changed: the job can reach it, or others fail too.
    """
    first = failures[0]
    run = health.green.get(first.job)
    if run is None or run.tree != health.base.tree:
        return None
    if tested_at(run) >= first.created_at:
        return run
    others_fail = False
    for other in evidence.verdicts(first.job):
        if passed(other):
            others_fail = others_fail and tested_at(other) < first.created_at - BASE_PASS_LASTS
        elif other.by_queue and other.created_at >= tested_at(run) and not {*other.heads} & {*first.heads}:
            others_fail = True
    is_recent = first.created_at - tested_at(run) < BASE_PASS_LASTS
    return run if is_recent and _is_hermetic(evidence, first.job) and not others_fail else None


def is_proven(failures: list[QueueRun], on_base: QueueRun) -> bool:
    """Tell whether the failures are the member's own.

    The last must have begun after the base passed, or an outage that has since ended could explain them.
    Failures with no failing test in common look like separate flakes, and take one more.
    """
    named = [{test.name for test in run.result.failed_tests} for run in failures if run.result]
    unrelated = all(named) and not set.intersection(*named)
    return len(failures) >= STRIKES + unrelated and failures[-1].created_at >= tested_at(on_base)


def _clashes(evidence: Evidence, member: Member, failure: QueueRun) -> list[BaseChange]:
    history = evidence.snapshot.history
    tests = failure.result.failed_tests if failure.result and not failure.result.log_is_private else ()
    test_files = [test.path for test in tests if test.path]
    own = [run for run in evidence.verdicts(failure.job) if member.head in run.heads]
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
