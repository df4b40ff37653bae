"""Decides what a job's run means for its gate: who must act, and how."""

from collections.abc import Iterable
from dataclasses import replace

from bot.model.plan import Check, Gate
from bot.model.problems import Place
from bot.model.runs import Run, RunResult
from bot.model.scheduling import Booking
from bot.model.turns import Cause
from bot.policy.findings import gate
from bot.policy.ledger import Ledger
from bot.text import gates
from bot.text.escape import code
from bot.text.runs import STOPPED_EARLY, describe

_REFUSED = {
    "author": Cause.JOB_DOES_NOT_MERGE,
    "maintainer": Cause.JOB_MISCONFIGURED,
    "operator": Cause.JOB_NOT_PROVIDED_FOR,
}


def _is_the_bases_failure(result: RunResult) -> bool:
    """Tell whether the base fails too, and the change broke no further test."""
    base = result.fails_on_base
    return base is not None and not (base.tests and result.failures > len(base.tests))


def _cause_of_failure(ledger: Ledger, run: Run, result: RunResult) -> Cause:
    author = ledger.pull.author
    if result.conclusion == "cancelled" and not (run.cancelled or "").startswith(STOPPED_EARLY):
        by_author = author and run.cancelled == gates.cancelled_by(author)
        return Cause.JOB_CANCELLED_BY_AUTHOR if by_author else Cause.JOB_CANCELLED
    if result.mended_by:
        return _REFUSED[result.mended_by]
    if result.infrastructure:
        return Cause.JOB_MACHINE_FAILED
    return Cause.JOB_FAILS_ON_BASE if _is_the_bases_failure(result) else Cause.JOB_FAILED


def run_gate(ledger: Ledger, run: Run, check: Check, place: Place | None) -> Gate:
    """Build the gate of a job from its newest run, and the check that reports that run."""
    if run.result and run.result.conclusion == "success":
        return gate(check.name, "passed", (code(check.title), ""), place, run.created_at)
    if run.result:
        cause = _cause_of_failure(ledger, run, run.result)
        advice = gates.after_failed_job(cause, ledger.rules.who_may("retest"), ledger.pull.base)
        if run.quarantine_since:
            advice = gates.after_quarantine_changed(run.quarantine_since, ledger.rules.who_may("retest"))
        return gate(check.name, cause, (code(check.title), advice), place, run.created_at)
    wait = run.booking.shown if run.state == "queued" else None
    if wait and wait.pause:
        return gate(check.name, Cause.JOB_PAUSED, (code(check.title), gates.RESUMES), place, run.created_at)
    # The position is left to the check, so that the status comment is not rewritten as the queue moves.
    title = describe(replace(run, booking=Booking()))[0] if wait and wait.position else check.title
    return gate(check.name, Cause.JOB_UNDER_WAY, (code(title), ""), place, run.created_at)


def behind_needs(waiting: Gate, needs: Iterable[Gate]) -> Gate:
    """Give a job that waits for its needs the owner of one that is stuck, yet holds nothing up itself."""
    for need in needs:
        if need.cause is None:
            cause, words = Cause.JOB_MISCONFIGURED, gates.need_overridden(need.name)
        elif not need.required and need.owner != "nobody":
            cause, words = need.cause, gates.need_stuck(need.name, (need.summary, need.next_step))
        else:
            continue
        return gate(waiting.name, cause, words, waiting.place, waiting.since)
    return waiting
