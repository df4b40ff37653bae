"""Stores each test's results by job and tree, within a bound for each job.

A run is one row, which names its failed tests and refers to its suite: the packed set of all that ran. So a
report costs the same few statements however many tests it has, and runs of the same tests share one suite.
"""

import hashlib
from collections.abc import Collection
from dataclasses import fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from bot.model.flakes import Report
from bot.policy.runs import flakes
from bot.store import statements
from bot.store.database import advisory_lock
from bot.store.tables import test_reports, test_suites

MAX_REPORTS = 2000
MAX_PACKED_BYTES = 8_000_000
"""A million tests, over all of a job's different suites."""
MAX_ON_A_TREE = 200
_PRUNED_AT_ONCE = 500
_REPORT, _SUITE = test_reports.c, test_suites.c
_NEWEST = select(*(_REPORT[field.name] for field in fields(Report))).order_by(_REPORT.serial.desc())


def digest_of(suite: bytes) -> str:
    return hashlib.sha256(suite).hexdigest()[:32]


def _reports(
    connection: Connection, repo_id: int, job: str, *conditions: ColumnElement[Any], most: int = MAX_REPORTS
) -> list[Report]:
    """Return a job's newest reports, oldest first."""
    query = _NEWEST.where(_REPORT.repo_id == repo_id, _REPORT.job == job, *conditions).limit(most)
    return [Report(*row) for row in connection.execute(query)][::-1]


def _suites(connection: Connection, repo_id: int, job: str, digests: Collection[str]) -> dict[str, bytes]:
    query = select(_SUITE.digest, _SUITE.tests).filter_by(repo_id=repo_id, job=job)
    return {row.digest: row.tests for row in connection.execute(query.where(_SUITE.digest.in_(digests)))}


def of_job(
    connection: Connection, repo_id: int, job: str, for_member: bool
) -> tuple[list[Report], dict[str, bytes]]:
    """Return the reports that a reader may see, oldest first, and their suites."""
    found = _reports(connection, repo_id, job, *([] if for_member else [~_REPORT.members_only]))
    return found, _suites(connection, repo_id, job, {one.suite for one in found})


def jobs_with_flakes(connection: Connection, repo_id: int) -> list[str]:
    return list(
        connection.scalars(select(_REPORT.job).filter_by(repo_id=repo_id, has_flakes=True).distinct())
    )


def has_any(connection: Connection, repo_id: int, for_member: bool) -> bool:
    query = select(_REPORT.serial).filter_by(repo_id=repo_id).limit(1)
    return connection.scalar(query if for_member else query.filter_by(members_only=False)) is not None


def _lock(connection: Connection, repo_id: int, job: str) -> None:
    advisory_lock(connection, f"tests of {job} in {repo_id}")


def _drop_through(connection: Connection, repo_id: int, job: str, serial: int) -> int:
    """Delete a job's reports up to this one, and the suites that only they used."""
    own = (_REPORT.repo_id == repo_id, _REPORT.job == job)
    removed = connection.execute(delete(test_reports).where(*own, _REPORT.serial <= serial)).rowcount
    is_used = exists().where(*own, _REPORT.suite == _SUITE.digest)
    connection.execute(delete(test_suites).where(_SUITE.repo_id == repo_id, _SUITE.job == job, ~is_used))
    return removed


def _keep_within_bounds(connection: Connection, repo_id: int, job: str) -> None:
    sizes = select(_SUITE.digest, _SUITE.size).filter_by(repo_id=repo_id, job=job)
    uncounted, room = {row.digest: row.size for row in connection.execute(sizes)}, MAX_PACKED_BYTES
    newest = select(_REPORT.serial, _REPORT.suite).filter_by(repo_id=repo_id, job=job)
    for place, row in enumerate(connection.execute(newest.order_by(_REPORT.serial.desc())).all()):
        room -= uncounted.pop(row.suite, 0)
        if room < 0 or place >= MAX_REPORTS:
            _drop_through(connection, repo_id, job, row.serial)
            return


def add(connection: Connection, repo_id: int, report: Report, suite: bytes) -> bool:
    """Store a report, and mark the flakes that it reveals. False if it was stored before."""
    job = report.job
    _lock(connection, repo_id, job)
    if connection.scalar(select(_REPORT.serial).filter_by(run_id=report.run_id)):
        return False
    packed = {"repo_id": repo_id, "job": job, "digest": report.suite, "size": len(suite), "tests": suite}
    statements.add_new(connection, test_suites, [packed])
    connection.execute(test_reports.insert(), vars(report) | {"repo_id": repo_id, "has_flakes": False})
    same = (_REPORT.tree == report.tree, _REPORT.setting == report.setting)
    on_tree = _reports(connection, repo_id, job, *same, most=MAX_ON_A_TREE)
    if len(on_tree) > 1 and any(one.failures.tests for one in on_tree):
        marked = flakes.with_flakes(
            on_tree, _suites(connection, repo_id, job, {one.suite for one in on_tree})
        )
        for new in set(marked).difference(on_tree):
            change = update(test_reports).filter_by(run_id=new.run_id)
            connection.execute(change.values(failures=new.failures, has_flakes=True))
    _keep_within_bounds(connection, repo_id, job)
    return True


def drop_old(connection: Connection, before: datetime) -> int:
    """Delete a batch of one job's old reports, and return how many."""
    is_old = _REPORT.at < before
    if (
        first := connection.execute(select(_REPORT.repo_id, _REPORT.job).where(is_old).limit(1)).first()
    ) is None:
        return 0
    _lock(connection, first.repo_id, first.job)
    old = select(_REPORT.serial).filter_by(repo_id=first.repo_id, job=first.job).where(is_old)
    batch = old.order_by(_REPORT.serial).limit(_PRUNED_AT_ONCE).subquery()
    return _drop_through(
        connection, first.repo_id, first.job, connection.scalar(func.max(batch.c.serial)) or 0
    )
