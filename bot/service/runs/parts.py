"""Stores what follows from the start or end of a shard, an attempt or a matrix entry.

A retry or an early stop is stored with the result that causes it. So no restart can lose it, and the chips
that come free go to no run that is about to be stopped.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from bot.model.decisions.runs import RunCancelled
from bot.model.runs import Placement, Run, RunRequest, RunResult
from bot.model.scheduling import Wait
from bot.model.subjects import PullHead
from bot.policy.runs.jobs import passed
from bot.policy.runs.parts import next_attempt
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.store import decisions
from bot.store.database import advisory_lock
from bot.text.runs import stopped_early


def add(connection: Connection, parent_id: str, requests: Iterable[RunRequest]) -> None:
    """Queue parts, with their parent's place in line and its priority."""
    parent = run_store.find(connection, parent_id)
    if parent is None or parent.state == "done":
        return
    for request in requests:
        run_store.add(connection, request, parent.repo_id, parent.pull, parent.created_at)
        if at := parent.booking.prioritised_at:
            run_usage.prioritise(connection, Run(request, parent.repo_id, parent.pull, "queued", at), at)


def add_first(
    connection: Connection,
    parent: Run,
    requests: Sequence[RunRequest],
    kept: Mapping[str, RunResult],
    now: datetime,
) -> None:
    """Queue a run's first parts. Those with a result in `kept` end at once."""
    add(connection, parent.request.id, requests)
    for run in run_store.by_id(connection, kept).values() if kept else ():
        run_store.finish(connection, run, kept[run.request.id], now)


def of_run_before(connection: Connection, run: Run) -> tuple[Run, tuple[Run, ...]] | None:
    """Return the pull request's last run of this job, with its parts, if this one may be repeating it."""
    if run.request.reusable or not isinstance(run.subject, PullHead):
        return None
    ended = [one for one in run_store.of_same_subject(connection, run) if one.result]
    last = next((one for one in reversed(ended) if one.request.job == run.request.job), None)
    return (last, run_store.parts_of(connection, [last.request.id])) if last else None


def start_parent(connection: Connection, parent_id: str, placement: Placement, now: datetime) -> None:
    """Mark the parent as running with its first part, and again when the first rehearsal is over."""
    parent = run_store.find(connection, parent_id)
    if parent and (parent.placement is None or (parent.placement.rehearsal and not placement.rehearsal)):
        run_store.start(connection, parent, placement, now)


def shown_wait(live_parts: Sequence[Run]) -> Wait | None:
    """The wait that the parent's check shows: that of its first shard."""
    return next((run.booking.shown for run in live_parts if run.booking.shown), None)


def passed_shards(connection: Connection, parent_ids: Sequence[str]) -> list[str]:
    """List the parts whose artifacts must be kept, however old, until these runs have gathered them."""
    return [run.request.id for run in run_store.parts_of(connection, parent_ids) if passed(run)]


def cancel_for_good(connection: Connection, run: Run, reason: str, now: datetime) -> None:
    """Cancel a run so that it is not asked for again by itself."""
    run_store.cancel(connection, run.request.id, reason)
    if isinstance(subject := run.subject, PullHead) and not run.request.part:
        # Without this record, the pull request's next reconcile would request the run again.
        decisions.add(connection, run.repo_id, subject.number, RunCancelled(run.request.id).record(None, now))
    run_store.report(connection, run)


def _matrix(run: Run) -> tuple[object, ...]:
    request = run.request
    place = request.commit, request.base, request.ref
    return run.repo_id, run.subject, place, request.start, request.fails_with


def before_finish(connection: Connection, run: Run, result: RunResult, now: datetime) -> None:
    """Retry a failed part, or stop the other shards or matrix entries. Call it just before the run ends."""
    request, part = run.request, run.request.part
    if result.conclusion in ("success", "cancelled") or not (part or request.fails_with):
        return
    # Two siblings that fail together would otherwise each wait for the other's row.
    advisory_lock(connection, f"siblings in {run.repo_id}")
    if (
        (stored := run_store.find(connection, request.id)) is None
        or stored.cancelled
        or stored.state == "done"
    ):
        return
    if part:
        if again := next_attempt(request, result):
            add(connection, part.parent, [again])
            return
        siblings = run_store.parts_of(connection, [part.parent]) if part.fail_fast else ()
    else:
        live = () if result.infrastructure else run_store.live(connection)
        siblings = tuple(other for other in live if _matrix(other) == _matrix(run))
    for other in siblings:
        if other.request.id != request.id and other.state != "done" and not other.cancelled:
            cancel_for_good(
                connection, other, stopped_early(f"shard {part.shard}" if part else request.job), now
            )
