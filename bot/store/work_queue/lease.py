"""Renews the lease on a row of work, and gives the row back."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Double, and_, bindparam, case, delete, func, select, update

from bot.store import prebuilt
from bot.store.clock import NOW
from bot.store.tables import work
from bot.store.work_queue.keys import AWAKE, THE_ROW, WELL, Key, naming

LEASE_SECONDS = 30


@dataclass(frozen=True)
class Claim:
    key: Key
    generation: int
    failures: int
    owner: str
    installation: int = 0
    cause: str | None = None
    """The id of a delivery that made it due."""
    lapses: int = 0
    """How many leases in a row ran out before this one, and were never given back."""


_HELD = and_(THE_ROW, work.c.owner == bindparam("the_owner"))
UNTIL = NOW + bindparam("the_seconds", type_=Double)
_HAS_LEASE = select(work.c.generation).where(_HELD).with_for_update(read=True, key_share=True)
_RENEW = update(work).where(_HELD).values(leased_until=UNTIL)


def has_lease(connection: Connection, claim: Claim) -> bool:
    """Tell whether the claim still has its lease.

    If so, nobody can take the row until this transaction ends. Events can still make it due.
    """
    return prebuilt.scalar(connection, _HAS_LEASE, naming(claim.key, owner=claim.owner)) is not None


def renew(connection: Connection, claim: Claim, seconds: float = LEASE_SECONDS) -> bool:
    """Extend the lease. Return False if someone else has taken it."""
    return connection.execute(_RENEW, naming(claim.key, owner=claim.owner, seconds=seconds)).rowcount == 1


def note_well(connection: Connection, claim: Claim) -> None:
    """Clear the failures of work that keeps its row while it is healthy, and so never ends an attempt."""
    connection.execute(update(work).where(_HELD).values(WELL), naming(claim.key, owner=claim.owner))


def note_stall(connection: Connection, claim: Claim, why: str | None, seconds: float = 0) -> None:
    """Show operators why leased work has made no progress for `seconds`. None takes the note back."""
    if why:
        since = func.coalesce(work.c.failing_since, NOW - seconds)
        noted = update(work).where(_HELD).values(error=why, failing_since=since)
    else:
        noted = update(work).where(_HELD, work.c.failures + work.c.lapses == 0).values(WELL)
    connection.execute(noted, naming(claim.key, owner=claim.owner))


_UNCHANGED = work.c.generation == bindparam("the_generation")
_FINISH = delete(work).where(_HELD, _UNCHANGED)
_NEXT = case((_UNCHANGED, UNTIL), (work.c.due_at > NOW, work.c.due_at), else_=NOW)
_PUT_BACK = update(work).where(_HELD).values(owner=None, leased_until=0, due_at=_NEXT)
_SUCCEED = _PUT_BACK.values(**WELL, cause=case((_UNCHANGED, None), else_=work.c.cause))
_FAIL = _PUT_BACK.values(
    lapses=0,
    failures=work.c.failures + 1,
    error=bindparam("the_error"),
    failing_since=func.coalesce(work.c.failing_since, NOW),
)


def _ending(claim: Claim, again_in: float | None) -> dict[str, Any]:
    return naming(claim.key, owner=claim.owner, generation=claim.generation, seconds=again_in or 0)


def release(connection: Connection, claim: Claim, again_in: float | None, error: str | None = None) -> None:
    """End an attempt and give the row back. It is deleted if `again_in` is None and nothing new has come."""
    ending = _ending(claim, again_in)
    if again_in is not None or not prebuilt.write(connection, _FINISH, ending):
        connection.execute(_FAIL if error else _SUCCEED, ending | {"the_error": error})


def put_back(connection: Connection, claim: Claim, again_in: float) -> None:
    """End an attempt that neither failed nor finished: it met a rate limit, or the server is stopping."""
    connection.execute(_PUT_BACK, _ending(claim, again_in))


def excuse(connection: Connection, claim: Claim) -> None:
    """Keep an expired lease from counting as a lapse, because its process is still alive.

    The process was paused, or the database was away.
    """
    if not connection.execute(_PUT_BACK, _ending(claim, 0)).rowcount:
        counted = update(work).where(THE_ROW, work.c.lapses > claim.lapses)
        connection.execute(counted.values(lapses=work.c.lapses - 1, **AWAKE), naming(claim.key))
