"""Deletes old rows, a small batch in each transaction.

Signatures, grants, holds, landings, decisions and the audit trail are never deleted: they are evidence, or
they keep something from being done twice.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, Text, delete, exists, select, tuple_, type_coerce

from bot.service.runs import store as run_store
from bot.service.runs.flakes import history
from bot.store import tables
from bot.store.tables import bookings, observations, progress, timelines, trials

BATCH = 500


@dataclass(frozen=True)
class Pruned:
    removed: int
    go_on_after: int | None
    """What the next call takes as `after`. None if there is no need for one."""


def deliveries(connection: Connection, before: datetime, after: int) -> Pruned:
    """Delete one batch of old deliveries.

    Rows are in the order of their arrival, so the walk ends at the first batch with nothing old.
    """
    own = tables.deliveries.c
    query = select(own.serial, own.received_at).where(own.serial > after).order_by(own.serial)
    rows = connection.execute(query.limit(BATCH)).all()
    if not (old := [row.serial for row in rows if row.received_at < before]):
        return Pruned(0, None)
    connection.execute(delete(tables.deliveries).where(own.serial.in_(old)))
    return Pruned(len(old), rows[-1].serial)


def _last_landed(connection: Connection, repo_id: int) -> set[str]:
    """Return the commits of the default branch's newest post-landing run, and its newest that is no re-run.

    Both are needed, since a re-run may be on an older commit.
    """
    own = tables.runs.c
    contains = type_coerce(own.request, Text).contains
    query = select(own.request).where(
        own.repo_id == repo_id,
        run_store.is_of_branch(),
        contains('"trigger":"landed"'),
        ~contains('"ref":"refs/'),
    )
    newest = query.order_by(own.serial.desc()).limit(1)
    found = (connection.scalar(one) for one in (newest, newest.where(contains('"reusable":true'))))
    return {request.commit for request in found if request}


def runs(connection: Connection, before: datetime, after: int) -> Pruned:
    """Delete one batch of old runs.

    Runs of an open pull request or of the last landed commit are kept, or they would be requested again.
    """
    own, pulls = tables.runs.c, tables.pulls.c
    is_open = exists().where(pulls.repo_id == own.repo_id, pulls.pull == own.pull, pulls.open).label("open")
    query = select(
        own.serial, own.id, own.repo_id, own.pull, own.request, own.created_at, own.ended_at, is_open
    )
    rows = connection.execute(query.where(own.serial > after).order_by(own.serial).limit(BATCH)).all()
    if not any(row.created_at < before for row in rows):
        return Pruned(0, None)
    old = [row for row in rows if row.ended_at and row.ended_at < before and not row.open]
    landed_in = {row.repo_id for row in old if row.request.trigger == "landed"}
    tips = {id: _last_landed(connection, id) for id in landed_in}
    ids = [
        row.id
        for row in old
        if row.request.trigger != "landed" or row.request.commit not in tips[row.repo_id]
    ]
    for table in (bookings, trials):
        connection.execute(delete(table).where(table.c.run_id.in_(ids)))
    connection.execute(delete(tables.runs).where(own.id.in_(ids)))
    return Pruned(len(ids), rows[-1].serial)


def _of_pulls(connection: Connection, table: Table, *old: ColumnElement[Any]) -> Pruned:
    """Delete one batch of matching rows, searching by repository so that the indexes are used."""
    key = (table.c.repo_id, table.c.pull)
    chosen = select(*key).where(table.c.repo_id.in_(select(tables.repos.c.id)), *old).limit(BATCH)
    removed = connection.execute(delete(table).where(tuple_(*key).in_(chosen), *old)).rowcount
    return Pruned(removed, 0 if removed == BATCH else None)


def closed_pages(connection: Connection, before: datetime, _after: int) -> Pruned:
    return _of_pulls(
        connection, progress, progress.c.stage.in_(["merged", "closed"]), progress.c.since < before
    )


def closed_observations(connection: Connection, before: datetime, _after: int) -> Pruned:
    return _of_pulls(connection, observations, ~observations.c.open, observations.c.seen_at < before)


def timeline_copies(connection: Connection, before: datetime, _after: int) -> Pruned:
    return _of_pulls(connection, timelines, timelines.c.read_at < before)


def _by_serial(connection: Connection, table: Table, *old: ColumnElement[Any]) -> Pruned:
    chosen = select(table.c.serial).where(*old).limit(BATCH)
    removed = connection.execute(delete(table).where(table.c.serial.in_(chosen))).rowcount
    return Pruned(removed, 0 if removed == BATCH else None)


def manual_starts(connection: Connection, before: datetime, _after: int) -> Pruned:
    return _by_serial(connection, tables.manual_starts, tables.manual_starts.c.at < before)


def hunts(connection: Connection, before: datetime, _after: int) -> Pruned:
    """Delete old hunts. Each is kept for as long as its red run, which would otherwise be hunted again."""
    own = tables.hunts.c
    return _by_serial(
        connection, tables.hunts, own.ended_at < before, ~exists().where(tables.runs.c.id == own.red_run)
    )


def benchmark_times(connection: Connection, before: datetime, _after: int) -> Pruned:
    return _by_serial(connection, tables.benchmark_times, tables.benchmark_times.c.at < before)


def test_reports(connection: Connection, before: datetime, _after: int) -> Pruned:
    removed = history.drop_old(connection, before)
    return Pruned(removed, 0 if removed else None)


HISTORY = {
    "runs": runs,
    "starts": manual_starts,
    "hunts": hunts,
    "benchmarks": benchmark_times,
    "tests": test_reports,
    "pages": closed_pages,
    "observations": closed_observations,
}
