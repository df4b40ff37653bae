"""Says what keeps a member from moving, and whose turn that makes it."""

from typing import NamedTuple

from bot.config.rules.jobs import with_needs
from bot.config.rules.schema import Rules
from bot.model.queue.decision import BaseState, QueuePosition, QueueRun, QueueSnapshot
from bot.model.turns import Cause
from bot.text.queue import members as text

_REFUSED = {"operator": Cause.QUEUE_JOB_NOT_PROVIDED_FOR, "maintainer": Cause.QUEUE_JOB_MISCONFIGURED}


class QueueWait(NamedTuple):
    """Why a member does not move, and whose turn that makes it.

    Ordinary progress has no reason, so it costs no write. A wait without a cause ends by itself.
    """

    reason: str = ""
    cause: Cause | None = None


def unrunnable(snapshot: QueueSnapshot, rules: Rules) -> dict[int, QueueWait]:
    """Return the waits of the members for which a job's last run was refused, by number."""
    runs = [run for run in snapshot.runs if run.by_queue and not run.cancelled]
    if not any(run.result and run.result.mended_by in _REFUSED for run in runs):
        return {}
    waits: dict[int, QueueWait] = {}
    for member in snapshot.members:
        jobs = with_needs(rules.all_jobs, [job for job in member.jobs if job in rules.all_jobs])
        last: dict[str, QueueRun] = {}
        for run in runs:
            is_needed = member.head in run.heads if run.heads else run.base == snapshot.tip
            # A retry that has yet to start says nothing new, and must not cost a write or a notice.
            is_retry = (
                run.state == "queued" and run.job in last and last[run.job].definition == run.definition
            )
            if is_needed and run.job in jobs and run.created_at >= member.ready_at and not is_retry:
                last[run.job] = run
        for job, run in last.items():
            if run.result and (cause := _REFUSED.get(run.result.mended_by or "")):
                waits.setdefault(member.number, QueueWait(text.cannot_run(job, run.result.reason), cause))
    return waits


def wait_of(position: QueuePosition, base: BaseState, branch: str) -> QueueWait:
    if position.state == "held" and base.state == "red":
        return QueueWait(text.base_is_red(base, branch), Cause.QUEUE_BASE_RED)
    if position.state == "stalled":
        return QueueWait(text.STALLED, Cause.QUEUE_STALLED)
    if base.state == "checking" and base.resumes_at:
        return QueueWait(text.base_run_cancelled(branch, base.resumes_at))
    return QueueWait(text.behind_others(position))
