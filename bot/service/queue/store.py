"""Stores each queue's record, and reads its members and runs from the tables of landings and runs."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Text, delete, select, type_coerce

from bot.model.decisions.queue import RetestOwed
from bot.model.modes import EffectiveModes
from bot.model.pulls import Repo
from bot.model.queue.decision import FailedPull, Head
from bot.model.queue.records import QueueRecord, Ticket
from bot.model.records import Landing
from bot.model.runs import Run
from bot.service.pulls import landings
from bot.service.runs import store as run_store
from bot.service.runs.store import NO_PART
from bot.store import decisions, statements, tables, work_queue
from bot.store.tables import merge_queues, pulls, runs, trials
from bot.text.queue import members as text

MAX_QUEUE_RUNS = 1000
MAX_BRANCH_RUNS = 200
MAX_FAILED_PULLS = 200
BATCH_LANDS_WITHIN = timedelta(minutes=2)
FAILURES_RECALLED = timedelta(days=14)


def of_repo(connection: Connection, repo_id: int) -> dict[str, QueueRecord]:
    """The repository's queues, by base branch. A branch has none until a pull request has queued for it."""
    query = select(merge_queues).where(merge_queues.c.repo_id == repo_id).order_by(merge_queues.c.base)
    return {row.base: row.record for row in connection.execute(query)}


def every(connection: Connection) -> list[tuple[int, QueueRecord]]:
    """Every queue, with its repository's id."""
    query = select(merge_queues).order_by(merge_queues.c.repo_id, merge_queues.c.base)
    return [(row.repo_id, row.record) for row in connection.execute(query)]


def save(connection: Connection, repo_id: int, record: QueueRecord) -> None:
    statements.put(connection, merge_queues, {"repo_id": repo_id, "base": record.base, "record": record})


def forget(connection: Connection, repo_id: int, base: str) -> None:
    own = merge_queues.c
    connection.execute(delete(merge_queues).where(own.repo_id == repo_id, own.base == base))


def wake_if_busy(connection: Connection, repo: Repo, only_a_push: bool) -> None:
    """Make the repository's queues due, unless all are idle. Call it when the default branch may have moved.

    With `only_a_push`, nothing else is new, and a queue is not woken by its own batch's last merge.
    """
    repo_id = repo.id

    def made_the_move(record: QueueRecord) -> bool:
        if not (only_a_push and record.batch and record.base == repo.default_branch):
            return False
        rows = landings_of(connection, repo_id, record.base, record.batch.candidate.heads)
        return [row.landed_as for row in rows if row.landed_as][-1:] == [repo.default_commit]

    if not all(record.is_idle or made_the_move(record) for record in of_repo(connection, repo_id).values()):
        work_queue.make_due(connection, work_queue.Key("land", repo_id))


def is_amid_batch(connection: Connection, repo_id: int, now: datetime) -> bool:
    """Whether a batch is landing just now, so that a branch may be at a commit between two of its members."""
    return any(
        record.batch and record.batch.candidate.heads[1:] and now - record.decided_at < BATCH_LANDS_WITHIN
        for record in of_repo(connection, repo_id).values()
    )


def merged_by_hand(
    connection: Connection, repo_id: int, base: str, numbers: Collection[int]
) -> list[tuple[int, Ticket]]:
    """Those of these pull requests that someone else merged while they waited, with their tickets."""
    own = tables.landings.c
    query = select(own.pull, own.ticket).where(
        own.repo_id == repo_id, own.pull.in_(numbers), own.base == base
    )
    found = connection.execute(query.where(own.reason == text.MERGED_BY_HAND)) if numbers else ()
    return [(row.pull, row.ticket) for row in found if row.ticket]


def landings_of(connection: Connection, repo_id: int, base: str, heads: Sequence[Head]) -> list[Landing]:
    """The landing of each of these members, present or past."""
    return [
        landing
        for number, commit in heads
        for landing in landings.for_pull(connection, repo_id, number)
        if (landing.commit, landing.base) == (commit, base)
    ]


def live_runs(connection: Connection, repo_id: int) -> list[Run]:
    """The runs of the repository's queues that have neither ended nor been asked to stop."""
    own = select(runs.c.id).where(runs.c.repo_id == repo_id, runs.c.queue.is_not(None), NO_PART)
    unfinished = own.where(runs.c.state.in_(["queued", "running"]), runs.c.cancelled.is_(None))
    return list(run_store.by_id(connection, connection.scalars(unfinished).all()).values())


class TestedRun(NamedTuple):
    run: Run
    tree: str
    """Empty if it is not known: the run has yet to start, or is only a rehearsal."""
    repeatable: bool


def runs_with_trees(
    connection: Connection, repo_id: int, base: str, heads: Collection[Head]
) -> list[TestedRun]:
    """The queue's runs, its members' own and the branch's, oldest first, each with the tree that it tests."""
    of_repo = select(runs.c.id).where(runs.c.repo_id == repo_id, NO_PART)
    newest = of_repo.order_by(runs.c.serial.desc())
    kinds = (
        newest.where(runs.c.queue == base).limit(MAX_QUEUE_RUNS),
        newest.where(run_store.is_of_branch()).limit(MAX_BRANCH_RUNS),
        of_repo.where(runs.c.commit.in_([commit for _, commit in heads]), runs.c.pull.in_([*dict(heads)])),
    )
    ids = [id for kind in kinds for id in connection.scalars(kind)]
    tested = connection.execute(select(trials).where(trials.c.run_id.in_(ids))).all()
    repeatable = {row.run_id for row in tested if row.reuse_key}
    trees = {row.run_id: row.tree for row in tested}
    return [
        TestedRun(run, run.request.tree or trees.get(id, ""), id in repeatable)
        for id, run in run_store.by_id(connection, ids).items()
        if run.request.base == base and (run.pull is None or (run.pull, run.request.commit) in heads)
        # A person's inputs, or their own definition, may have left the tests out.
        if not (run.request.start or run.request.trial)
    ]


def failed_pulls(connection: Connection, repo_id: int, base: str, now: datetime) -> dict[FailedPull, str]:
    """The open pull requests whose latest own run of a job failed lately, each with that run's id."""
    # Starting from the open pull requests, so that the runs of closed ones are never read.
    still_open = select(pulls.c.pull, pulls.c.head).where(pulls.c.repo_id == repo_id, pulls.c.open)
    has_failed = select(runs.c.id).where(
        runs.c.repo_id == repo_id,
        runs.c.pull == pulls.c.pull,
        runs.c.commit == pulls.c.head,
        runs.c.ended_at > now - FAILURES_RECALLED,
        NO_PART,
        ~type_coerce(runs.c.result, Text).contains('{"conclusion":"success"'),
    )
    failing = sorted(map(tuple, connection.execute(still_open.where(has_failed.exists()))))
    heads = set(failing[-MAX_FAILED_PULLS:])
    on_them = select(runs.c.id).where(runs.c.repo_id == repo_id, runs.c.commit.in_([c for _, c in heads]))
    found = run_store.by_id(connection, connection.scalars(on_them.where(NO_PART)).all()).values()
    latest = {
        (run.pull, run.request.job): run
        for run in found
        if (run.pull, run.request.commit) in heads and run.request.base == base and not run.request.trial
    }
    return {
        FailedPull(number, asked.commit, job, asked.base_commit, bool(run.result.fails_on_base)): asked.id
        for (number, job), run in latest.items()
        if number and run.result and run.result.conclusion in ("failure", "timed_out")
        if not decisions.has(connection, repo_id, number, RetestOwed((asked := run.request).id).id)
    }


def branch_run_ended_since(connection: Connection, repo_id: int, since: datetime) -> bool:
    """Whether a run after landing, or on a schedule, may since have shown a branch to be red or green."""
    ended = select(runs.c.id).where(runs.c.repo_id == repo_id, runs.c.ended_at >= since)
    return connection.scalar(ended.where(run_store.is_of_branch()).limit(1)) is not None


def landed_as(connection: Connection, repo_id: int, base: str, most: int) -> list[tuple[int, Landing]]:
    """The latest landings on a branch whose commit there is known, newest first."""
    own = tables.landings.c
    query = select(own.pull, own.commit).where(own.repo_id == repo_id, own.base == base, tables.HAS_LANDED)
    heads = [(row.pull, row.commit) for row in connection.execute(query.order_by(own.at.desc()).limit(most))]
    found = landings_of(connection, repo_id, base, heads)
    return [(number, landing) for (number, _), landing in zip(heads, found, strict=True)]


def after_mode_change(
    connection: Connection, repo_id: int, before: EffectiveModes, after: EffectiveModes
) -> None:
    """Stop a repository's queues when its landing stops being live, and drop what its shadow had planned."""
    if before.mode("landing") != after.mode("landing"):
        for run in live_runs(connection, repo_id):
            run_store.cancel(connection, run.request.id, text.NOT_LIVE)
        connection.execute(delete(merge_queues).where(merge_queues.c.repo_id == repo_id))
        work_queue.make_due(connection, work_queue.Key("runs"))
        work_queue.make_due(connection, work_queue.Key("land", repo_id))
