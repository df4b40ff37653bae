"""The work queue: one leased row for each thing that is due a look.

An event raises the row's generation. A pass clears only the generation that it read, so whatever arrives
meanwhile gets a pass of its own. Times are the database's, so that all processes agree on them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    and_,
    case,
    cast,
    delete,
    extract,
    func,
    select,
    update,
)

from bot.store.database import insert
from bot.store.tables import work

Kind = Literal[
    "pull", "pushed", "branch", "sweep", "installations", "land", "runs", "catch_up", "notify", "prune"
]
LEASE_SECONDS = 30


@dataclass(frozen=True)
class Key:
    kind: Kind
    repo_id: int = 0
    pull: int = 0


@dataclass(frozen=True)
class Claim:
    key: Key
    generation: int
    failures: int
    owner: str


def _now(connection: Connection) -> ColumnElement[Any]:
    if connection.dialect.name == "postgresql":
        return cast(extract("epoch", func.clock_timestamp()), Double)
    return (func.julianday("now", type_=Double) - 2440587.5) * 86400


def _row(key: Key) -> ColumnElement[bool]:
    return and_(work.c.kind == key.kind, work.c.repo_id == key.repo_id, work.c.pull == key.pull)


def _held(claim: Claim) -> ColumnElement[bool]:
    return and_(_row(claim.key), work.c.owner == claim.owner)


def make_due(connection: Connection, key: Key, delay: float = 0) -> None:
    due = _now(connection) + delay
    new = insert(connection, work).values(**vars(key), generation=1, due_at=due, leased_until=0, failures=0)
    sooner = case((work.c.due_at < due, work.c.due_at), else_=due)
    changes = {"generation": work.c.generation + 1, "due_at": sooner}
    connection.execute(new.on_conflict_do_update(index_elements=list(work.primary_key), set_=changes))


def claim(
    connection: Connection, kinds: Collection[Kind], owner: str, limit: int
) -> tuple[list[Claim], float | None]:
    """Lease up to `limit` due rows. Also gives the seconds until the next free row is due."""
    now = connection.scalar(select(_now(connection)))
    free = select(work).where(work.c.kind.in_(kinds), work.c.leased_until <= now).order_by(work.c.due_at)
    claims: list[Claim] = []
    for row in connection.execute(free.limit(limit).with_for_update(skip_locked=True)).all():
        if row.due_at > now:
            return claims, row.due_at - now
        key = Key(row.kind, row.repo_id, row.pull)
        connection.execute(
            update(work).where(_row(key)).values(owner=owner, leased_until=now + LEASE_SECONDS)
        )
        claims.append(Claim(key, row.generation, row.failures, owner))
    return claims, None


def renew(connection: Connection, claim: Claim) -> bool:
    """False if the lease has passed to someone else."""
    longer = update(work).where(_held(claim)).values(leased_until=_now(connection) + LEASE_SECONDS)
    return connection.execute(longer).rowcount == 1


def release(connection: Connection, claim: Claim, again_in: float | None, error: str | None = None) -> None:
    """End a pass. With `again_in` None and nothing new, the row goes."""
    unchanged = work.c.generation == claim.generation
    if again_in is None:
        connection.execute(delete(work).where(_held(claim), unchanged))
    due = case((unchanged, _now(connection) + (again_in or 0)), else_=_now(connection))
    failures = claim.failures + 1 if error else 0
    values = {"owner": None, "leased_until": 0, "due_at": due, "failures": failures, "error": error}
    connection.execute(update(work).where(_held(claim)).values(values))


def backlog(connection: Connection) -> dict[tuple[str, str], int]:
    """How many rows of each kind are due now, and how many failed their last pass."""
    counts = {}
    for state, condition in (("due", work.c.due_at <= _now(connection)), ("failing", work.c.failures > 0)):
        for kind, count in connection.execute(
            select(work.c.kind, func.count()).where(condition).group_by(work.c.kind)
        ):
            counts[kind, state] = count
    return counts
