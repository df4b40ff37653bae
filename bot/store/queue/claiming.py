"""Choosing which due rows to lease, with turns for installations."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, select, update

from bot.store import clock
from bot.store.clock import NOW
from bot.store.queue.holding import LEASE_SECONDS, UNTIL, Claim
from bot.store.queue.keys import FREE, KINDS, THE_ROW, Key, Kind, naming
from bot.store.queue.parking import PARK_AFTER
from bot.store.tables import work

_WINDOW = 32
_OF_KIND = work.c.kind == bindparam("the_kind")


@dataclass(frozen=True)
class Turns:
    """What a claimant has given to each installation, so that the next claim can be fair."""

    held: Mapping[int, int] = field(default_factory=dict)
    last_served: Mapping[int, float] = field(default_factory=dict)
    spare: int = 0
    """How many claims beyond the limit may go to installations that hold none."""


def _first_free(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(column).where(*conditions, FREE).order_by(work.c.due_at).limit(1)


_WAITS = select(*(_first_free(work.c.due_at, work.c.kind == kind).scalar_subquery() - NOW for kind in KINDS))


def waits(connection: Connection) -> dict[Kind, float]:
    """For each kind that has a free row, the seconds until one is due; negative if it is overdue."""
    return {
        kind: wait
        for kind, wait in zip(KINDS, connection.execute(_WAITS).one(), strict=True)
        if wait is not None
    }


def oldest_due(connection: Connection) -> dict[Kind, float]:
    """For each kind with work that waits for a worker, the seconds for which the oldest has waited."""
    return {kind: abs(wait) for kind, wait in waits(connection).items() if wait <= 0}


def _first_of_each_installation() -> Select[Any]:
    """Hops along the index from one installation to the next, so the length of their queues is no matter."""
    lowest = select(work.c.installation).where(_OF_KIND).order_by(work.c.installation).limit(1)
    hops = select(lowest.scalar_subquery().label("id")).cte("hops", recursive=True)
    after = lowest.where(work.c.installation > hops.c.id).correlate(hops).scalar_subquery()
    hops = hops.union_all(select(after).where(hops.c.id.is_not(None)))
    firsts = (
        _first_free(column, _OF_KIND, work.c.installation == hops.c.id).scalar_subquery().label(column.name)
        for column in _CANDIDATE
    )
    return select(*firsts).select_from(hops)


_CANDIDATE = (*work.primary_key, work.c.installation, work.c.failures, work.c.due_at)
_OLDEST = select(*_CANDIDATE).where(_OF_KIND, FREE).order_by(work.c.due_at).limit(bindparam("most"))
_FIRSTS = _first_of_each_installation()
_LOCK = select(work).where(THE_ROW, FREE, work.c.due_at <= NOW).with_for_update(skip_locked=True)
_LEASE = update(work).where(THE_ROW).values(owner=bindparam("the_owner"), leased_until=UNTIL)


def _candidates(connection: Connection, kind: Kind, most: int, now: float) -> list[Row[Any]]:
    rows = list(connection.execute(_OLDEST, {"the_kind": kind, "most": most}))
    if len(rows) == most and rows[-1].due_at <= now:
        rows += [row for row in connection.execute(_FIRSTS, {"the_kind": kind}) if row.kind]
    return rows


def claim(
    connection: Connection,
    kinds: Collection[Kind],
    owner: str,
    limit: int,
    seconds: float = LEASE_SECONDS,
    turns: Turns | None = None,
) -> tuple[list[Claim], float | None]:
    """Lease up to `limit` due rows. Also gives the seconds until the next free row is due.

    The installation that holds the least goes first, and of those the one that was served longest ago.
    """
    turns, now = turns or Turns(), clock.read(connection)
    rows = {row for kind in kinds for row in _candidates(connection, kind, limit + _WINDOW, now)}
    due, held, claims = {row for row in rows if row.due_at <= now}, Counter(turns.held), list[Claim]()

    def place(row: Row[Any]) -> tuple[bool, int, float, float]:
        served = turns.last_served.get(row.installation, 0)
        return row.failures >= PARK_AFTER, held[row.installation], served, row.due_at

    while due and len(claims) < limit + turns.spare:
        due.remove(first := min(due, key=place))
        if len(claims) >= limit and (held[first.installation] or first.failures >= PARK_AFTER):
            break
        key = Key(first.kind, first.repo_id, first.pull)
        if row := connection.execute(_LOCK, naming(key)).first():
            connection.execute(_LEASE, naming(key, owner=owner, seconds=seconds))
            claims.append(Claim(key, row.generation, row.failures, owner, row.installation, row.cause))
            held[row.installation] += 1
    return claims, min((row.due_at - now for row in rows if row.due_at > now), default=None)
