"""Chooses which due rows to lease, letting installations take turns."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Boolean, ColumnElement, Connection, Select, bindparam, or_, select, update

from bot.store import prebuilt
from bot.store.clock import NOW
from bot.store.tables import work
from bot.store.work_queue.failures import PARK_AFTER_LAPSES, PARKED, SUSPECT_AFTER, count_lapse
from bot.store.work_queue.keys import FREE, KINDS, THE_ROW, Key, Kind, naming
from bot.store.work_queue.lease import LEASE_SECONDS, UNTIL, Claim

_WINDOW = 32
_OF_KIND = work.c.kind == bindparam("the_kind")
_ALLOWED = or_(work.c.lapses < SUSPECT_AFTER, bindparam("suspects", type_=Boolean))


@dataclass(frozen=True)
class Turns:
    """What a claimant has given to each installation, so that the next claim can be fair."""

    held: Mapping[int, int] = field(default_factory=dict)
    last_served: Mapping[int, float] = field(default_factory=dict)
    spare: int = 0
    """How many claims beyond the limit may go to installations that have none."""
    has_suspect: bool = False
    """Whether the claimant is working on something that may kill its process.

    It then gets no second such row.
    """


def _first_free(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(column).where(*conditions, FREE).order_by(work.c.due_at).limit(1)


_WAITS = select(*(_first_free(work.c.due_at, work.c.kind == kind).scalar_subquery() - NOW for kind in KINDS))


def waits(connection: Connection) -> dict[Kind, float]:
    """Return, for each kind that has a free row, the seconds until one is due. Negative means overdue."""
    return {
        kind: wait
        for kind, wait in zip(KINDS, prebuilt.first(connection, _WAITS), strict=True)
        if wait is not None
    }


def oldest_due(connection: Connection) -> dict[Kind, float]:
    """Return, for each kind with work that waits for a worker, how many seconds the oldest has waited."""
    return {kind: abs(wait) for kind, wait in waits(connection).items() if wait <= 0}


def _first_of_each_installation() -> Select[Any]:
    """Build a query for the first row of each installation.

    It hops along the index from one installation to the next, so the length of their queues does not matter.
    """
    lowest = select(work.c.installation).where(_OF_KIND).order_by(work.c.installation).limit(1)
    hops = select(lowest.scalar_subquery().label("id")).cte("hops", recursive=True)
    after = lowest.where(work.c.installation > hops.c.id).correlate(hops).scalar_subquery()
    hops = hops.union_all(select(after).where(hops.c.id.is_not(None)))
    firsts = (
        _first_free(column, _OF_KIND, _ALLOWED, work.c.installation == hops.c.id)
        .scalar_subquery()
        .label(column.name)
        for column in _CANDIDATE
    )
    return select(*firsts).select_from(hops)


_CANDIDATE = (*work.primary_key, work.c.installation, PARKED.label("parked"), work.c.due_at)
_OLDEST = (
    select(*_CANDIDATE, NOW).where(_OF_KIND, _ALLOWED, FREE).order_by(work.c.due_at).limit(bindparam("most"))
)
_FIRSTS = _first_of_each_installation()
_LOCK = select(work).where(THE_ROW, FREE, work.c.due_at <= NOW).with_for_update(skip_locked=True)
_LEASE = update(work).where(THE_ROW).values(owner=bindparam("the_owner"), leased_until=UNTIL, due_by=None)


class _Candidate(NamedTuple):
    kind: Kind
    repo_id: int
    pull: int
    installation: int
    parked: bool
    due_at: float


def _candidates(
    connection: Connection, kinds: Collection[Kind], most: int, suspects: bool
) -> tuple[set[_Candidate], float]:
    """Return the free rows that may be next, and the database's time if there are any."""
    found, now = set[_Candidate](), 0.0
    for kind in kinds:
        wanted = {"the_kind": kind, "suspects": suspects}
        if oldest := prebuilt.rows(connection, _OLDEST, wanted | {"most": most}):
            now = oldest[0][-1]
            found |= {_Candidate._make(row[:-1]) for row in oldest}
        if len(oldest) == most and oldest[-1].due_at <= now:
            found |= {_Candidate._make(row) for row in connection.execute(_FIRSTS, wanted) if row.kind}
    return found, now


def _take(connection: Connection, key: Key, owner: str, seconds: float, suspects: bool) -> Claim | None:
    if (row := prebuilt.first(connection, _LOCK, naming(key))) is None:
        return None
    lapses = row.lapses
    if row.owner is not None:
        count_lapse(connection, key, lapses := lapses + 1)
        if lapses >= PARK_AFTER_LAPSES:
            return None
    if lapses >= SUSPECT_AFTER and not suspects:
        return None
    prebuilt.write(connection, _LEASE, naming(key, owner=owner, seconds=seconds))
    return Claim(key, row.generation, row.failures, owner, row.installation, row.cause, lapses)


def has_suspect(claims: Iterable[Claim]) -> bool:
    return any(one.lapses >= SUSPECT_AFTER for one in claims)


def claim(
    connection: Connection,
    kinds: Collection[Kind],
    owner: str,
    limit: int,
    seconds: float = LEASE_SECONDS,
    turns: Turns | None = None,
) -> tuple[list[Claim], float | None]:
    """Lease up to `limit` due rows. Also return the seconds until the next free row is due.

    The installation that has the fewest leases goes first, and of those the one that was served longest ago.
    """
    turns = turns or Turns()
    suspects = not turns.has_suspect
    rows, now = _candidates(connection, kinds, limit + _WINDOW, suspects)
    due, held, claims = {row for row in rows if row.due_at <= now}, Counter(turns.held), list[Claim]()

    def place(row: _Candidate) -> tuple[bool, int, float, float, int, int, Kind]:
        served = turns.last_served.get(row.installation, 0)
        return row.parked, held[row.installation], served, row.due_at, row.repo_id, row.pull, row.kind

    while due and len(claims) < limit + turns.spare:
        due.remove(first := min(due, key=place))
        if len(claims) >= limit and (held[first.installation] or first.parked):
            break
        key = Key(first.kind, first.repo_id, first.pull)
        if taken := _take(connection, key, owner, seconds, suspects and not has_suspect(claims)):
            claims.append(taken)
            held[taken.installation] += 1
    return claims, min((row.due_at - now for row in rows if row.due_at > now), default=None)
