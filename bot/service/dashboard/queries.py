"""Queries that only pages make."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from bot.model.people import Account
from bot.model.records import Grant, Hold
from bot.store.repos import KnownRepo
from bot.store.statements import of_pull
from bot.store.tables import bookings, grants, holds, repos

MAX_RECORDS = 200
_KNOWN = select(repos.c.id, repos.c.name, repos.c.installation, repos.c.live_since).where(repos.c.active)


@dataclass(frozen=True)
class Spent:
    day: int
    pool: str
    repo_id: int
    chip_hours: float


def known_repos(connection: Connection) -> list[KnownRepo]:
    """List the active repositories, without their rule files."""
    return [KnownRepo(*row) for row in connection.execute(_KNOWN)]


def installations(connection: Connection) -> list[int]:
    return list(connection.scalars(select(repos.c.installation).where(repos.c.active).distinct()))


def repo_count(connection: Connection, installation: int) -> int:
    query = select(func.count()).where(repos.c.active, repos.c.installation == installation)
    return connection.scalar(query) or 0


def grants_of(connection: Connection, repo_id: int, pull: int) -> list[tuple[Grant, datetime | None]]:
    """List a pull request's grants, newest first, each with when it was revoked."""
    query = select(grants).where(of_pull(grants, repo_id, pull)).order_by(grants.c.serial.desc())
    texts = ("kind", "commit", "base", "at", "act", "right", "source", "subject", "reason")
    return [
        (
            Grant(account=Account(row.account_id, row.login), **{name: getattr(row, name) for name in texts}),
            row.revoked_at,
        )
        for row in connection.execute(query.limit(MAX_RECORDS))
    ]


def holds_of(connection: Connection, repo_id: int, pull: int) -> list[tuple[Hold, datetime | None]]:
    """List a pull request's holds, newest first, each with when it was lifted."""
    query = select(holds).where(of_pull(holds, repo_id, pull)).order_by(holds.c.serial.desc())
    return [
        (Hold(row.id, Account(row.account_id, row.login), row.at, row.reason), row.lifted_at)
        for row in connection.execute(query.limit(MAX_RECORDS))
    ]


def spent(connection: Connection, repo_ids: Collection[int], start: datetime, days: int) -> list[Spent]:
    """Sum the chip-hours of the runs that ended on each day.

    There is one query for each day, because the two databases round a division differently.
    """
    own, found = bookings.c, []
    sums = select(own.pool, own.repo_id, func.sum(own.seconds * own.chips) / 3600).where(own.chips > 0)
    for day in range(days):
        within = (own.ended_at >= start + timedelta(day), own.ended_at < start + timedelta(day + 1))
        rows = connection.execute(sums.where(*within).group_by(own.pool, own.repo_id))
        found += [
            Spent(day, pool or "", id, float(hours)) for pool, id, hours in rows if hours and id in repo_ids
        ]
    return found
