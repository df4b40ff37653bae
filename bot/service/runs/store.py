"""Stores runs, and moves them from queued to running to done."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, assert_never

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    bindparam,
    exists,
    false,
    func,
    or_,
    select,
    update,
)

from bot.model.modes import EffectiveModes
from bot.model.runs import Placement, Run, RunRequest, RunResult
from bot.model.scheduling import Booking
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Suspect
from bot.store import prebuilt, statements, work_queue
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import bookings, merge_queues, runs

_LIVE = or_(runs.c.state == "queued", runs.c.state == "running")
_UNREPORTED = runs.c.reported == false()
NO_PART = runs.c.parent.is_(None)
"""Leaves out shards and attempts, which have no check. Only `live`, `parts_of` and reads by id give them."""
_BOOKED = [bookings.c[field.name] for field in fields(Booking)]
_NEWEST_FIRST = (
    select(runs, *_BOOKED).outerjoin(bookings, bookings.c.run_id == runs.c.id).order_by(runs.c.serial.desc())
)
_ALL_LIVE = _NEWEST_FIRST.where(_LIVE)
_OF_PULL = _NEWEST_FIRST.where(NO_PART, of_named_pull(runs))
_WITH_ID = _NEWEST_FIRST.where(runs.c.id == bindparam("run"))
_ONE_LIVE = select(runs.c.state).where(_LIVE).limit(1)
# A quiet repository's tip gathers scheduled runs without end.
MAX_ON_A_COMMIT = 2000
GATHER_PASSES_SECONDS = 30


def _where(
    connection: Connection, *conditions: ColumnElement[Any], newest: int | None = None
) -> tuple[Run, ...]:
    return _read(connection, _NEWEST_FIRST.where(NO_PART, *conditions).limit(newest))


def _read(connection: Connection, query: Select[Any]) -> tuple[Run, ...]:
    return _oldest_first(connection.execute(query).all())


def _oldest_first(rows: Sequence[Any]) -> tuple[Run, ...]:
    return tuple(
        Run(
            row.request,
            row.repo_id,
            row.pull,
            row.state,
            row.created_at,
            row.cancelled,
            row.result,
            row.placement,
            row.ended_at,
            Booking() if row.chips is None else Booking(*row[-len(_BOOKED) :]),
        )
        for row in reversed(rows)
    )


def for_pull(connection: Connection, repo_id: int, pull: int) -> tuple[Run, ...]:
    return _oldest_first(prebuilt.rows(connection, _OF_PULL, naming(repo_id, pull)))


def by_id(connection: Connection, ids: Collection[str]) -> dict[str, Run]:
    return {run.request.id: run for run in _read(connection, _NEWEST_FIRST.where(runs.c.id.in_(ids)))}


def find(connection: Connection, id: str) -> Run | None:
    return next(iter(_oldest_first(prebuilt.rows(connection, _WITH_ID, {"run": id}))), None)


def parts_of(connection: Connection, parent_ids: Collection[str]) -> tuple[Run, ...]:
    """Every attempt at every shard of these runs, oldest first."""
    return _read(connection, _NEWEST_FIRST.where(runs.c.parent.in_(parent_ids)))


def is_of_branch(table: FromClause = runs) -> ColumnElement[bool]:
    """The SQL condition for runs whose subject is a `BranchTip`."""
    return table.c.pull.is_(None) & table.c.queue.is_(None) & table.c.hunt.is_(None)


def _of_branch(repo_id: int) -> ColumnElement[bool]:
    return (runs.c.repo_id == repo_id) & is_of_branch()


def on_branch_commit(connection: Connection, repo_id: int, commit: str) -> tuple[Run, ...]:
    """The default branch's newest runs on a commit, oldest first."""
    return _where(connection, _of_branch(repo_id), runs.c.commit == commit, newest=MAX_ON_A_COMMIT)


def of_queue(connection: Connection, repo_id: int, base: str, newest: int) -> tuple[Run, ...]:
    """The newest runs on the candidates of one branch's merge queue, oldest first."""
    return _where(connection, runs.c.repo_id == repo_id, runs.c.queue == base, newest=newest)


def of_hunt(connection: Connection, hunt: str) -> tuple[Run, ...]:
    return _where(connection, runs.c.hunt == hunt)


def of_same_subject(connection: Connection, run: Run) -> tuple[Run, ...]:
    """The runs of the same pull request, of the default branch on the same commit, or of the same queue."""
    match subject := run.subject:
        case PullHead():
            return for_pull(connection, run.repo_id, subject.number)
        case BranchTip():
            return on_branch_commit(connection, run.repo_id, run.request.commit)
        case QueueCandidate():
            return of_queue(connection, run.repo_id, run.request.base, MAX_ON_A_COMMIT)
        case Suspect():
            return of_hunt(connection, run.request.bisect.hunt if run.request.bisect else "")
        case _:
            assert_never(subject)


def unreported_on_branch(connection: Connection, repo_id: int) -> tuple[Run, ...]:
    """The default branch's runs that are live, or whose check may still say that they are."""
    return _where(connection, _of_branch(repo_id), _UNREPORTED)


def live(connection: Connection) -> tuple[Run, ...]:
    return _oldest_first(prebuilt.rows(connection, _ALL_LIVE))


def any_live(connection: Connection) -> bool:
    return prebuilt.scalar(connection, _ONE_LIVE) is not None


def ended(connection: Connection, repo_ids: Collection[int], newest: int) -> tuple[Run, ...]:
    return _where(connection, runs.c.state == "done", runs.c.repo_id.in_(repo_ids), newest=newest)


def unreported(connection: Connection, repo_id: int, pull: int) -> tuple[Run, ...]:
    """Ended runs whose check may still show them as live."""
    return _where(connection, of_pull(runs, repo_id, pull), runs.c.ended_at.is_not(None), _UNREPORTED)


def mark_reported(connection: Connection, shown: Collection[Run]) -> None:
    """Note that these runs' checks are written, except where a result has since gained a culprit."""
    results = {run.request.id: run.result for run in shown}
    stored = select(runs.c.id, runs.c.result).where(runs.c.id.in_(results)).with_for_update()
    same = [id for id, result in connection.execute(stored).all() if result == results[id]]
    connection.execute(update(runs).where(runs.c.id.in_(same)).values(reported=True))


def add(connection: Connection, request: RunRequest, repo_id: int, pull: int | None, now: datetime) -> None:
    values = {"id": request.id, "repo_id": repo_id, "pull": pull, "request": request, "created_at": now}
    in_queue = request.trigger == "queue"
    # The run of a candidate or a suspect has no check of its own to report.
    values |= {
        "commit": request.commit,
        "state": "queued",
        "reported": in_queue or bool(request.part or request.bisect),
    }
    values |= {"parent": request.part and request.part.parent, "hunt": request.bisect and request.bisect.hunt}
    values |= {"queue": request.base if in_queue else None}
    statements.add_new(connection, runs, [values])


def cancel(connection: Connection, id: str, reason: str) -> None:
    connection.execute(
        update(runs).where(runs.c.id == id, _LIVE, runs.c.cancelled.is_(None)).values(cancelled=reason)
    )


def report(connection: Connection, run: Run, after_seconds: float = 0) -> None:
    """Wake the work that follows the run: it brings the check up to date, or moves a queue or a hunt on."""
    if run.request.part:
        return
    match subject := run.subject:
        case PullHead():
            key = work_queue.Key("pull", run.repo_id, subject.number)
        case BranchTip():
            key = work_queue.Key("branch", run.repo_id)
        case QueueCandidate():
            key = work_queue.Key("land", run.repo_id)
        case Suspect():
            key = work_queue.Key("culprits", run.repo_id)
        case _:
            assert_never(subject)
    work_queue.make_due(connection, key, after_seconds)


def _advance(connection: Connection, run: Run, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.id == run.request.id, _LIVE).values(values))
    if run.subject != QueueCandidate():
        report(connection, run)
    if (result := values.get("result")) and run.pull is None and not run.request.part:
        if not run.request.bisect:
            _wake_queue(connection, run, result)
        if run.request.watches_branch and result.conclusion != "success":
            work_queue.make_due(connection, work_queue.Key("culprits", run.repo_id))


def _wake_queue(connection: Connection, run: Run, result: RunResult) -> None:
    """Wake the merge queue that an ended run may move on. Passes share a look, which costs an API call."""
    key, base = work_queue.Key("land", run.repo_id), run.request.base
    if run.subject == QueueCandidate():
        others = select(runs.c.id).where(
            runs.c.repo_id == run.repo_id, runs.c.commit == run.request.commit, _LIVE
        )
        can_wait = result.conclusion == "success" and connection.scalar(others.limit(1))
        work_queue.make_due(connection, key, GATHER_PASSES_SECONDS if can_wait else 0)
    elif connection.scalar(select(merge_queues.c.base).filter_by(repo_id=run.repo_id, base=base)):
        work_queue.make_due(connection, key)


def requeue(connection: Connection, run: Run, rehearsal: Placement) -> None:
    _advance(connection, run, state="queued", placement=rehearsal)


def start(connection: Connection, run: Run, placement: Placement, now: datetime) -> None:
    _advance(connection, run, state="running", placement=placement, started_at=now)


def finish(connection: Connection, run: Run, result: RunResult, now: datetime) -> None:
    _advance(connection, run, state="done", result=result, ended_at=now)


@dataclass(frozen=True)
class LiveRuns:
    pool: str | None
    """None for runs that the scheduler has not placed."""
    state: str
    runs: int
    chips: int
    oldest: datetime


def count_live(connection: Connection) -> list[LiveRuns]:
    groups = (bookings.c.pool, runs.c.state)
    sums = (func.count(), func.coalesce(func.sum(bookings.c.chips), 0), func.min(runs.c.created_at))
    query = select(*groups, *sums).select_from(runs).outerjoin(bookings, bookings.c.run_id == runs.c.id)
    parts = runs.alias()
    is_parent = exists().where(parts.c.parent == runs.c.id)
    rows = connection.execute(
        query.where(runs.c.state.in_(["queued", "running"]), ~is_parent).group_by(*groups)
    )
    return [LiveRuns(*row) for row in rows]


def after_mode_change(
    connection: Connection, repo_id: int, before: EffectiveModes, after: EffectiveModes
) -> None:
    """Cancel a repository's runs when its jobs stop being live."""
    if before.is_live("jobs") and not after.is_live("jobs"):
        for run in live(connection):
            if run.repo_id == repo_id:
                cancel(connection, run.request.id, "The operator has stopped jobs for this repository")
        work_queue.make_due(connection, work_queue.Key("runs"))
