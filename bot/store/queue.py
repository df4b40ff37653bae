"""The work queue: one leased row for each thing that is due a look.

An event raises the row's generation. A pass clears only the generation that it read, so whatever arrives
meanwhile gets a pass of its own. Times are the database's, so that all processes agree on them.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, Literal, NamedTuple, get_args

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Executable,
    Integer,
    Row,
    Select,
    Text,
    and_,
    bindparam,
    case,
    delete,
    func,
    literal_column,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from bot.store import clock
from bot.store.clock import NOW
from bot.store.database import at_commit
from bot.store.tables import repos, work

Kind = Literal[
    "pull", "pushed", "branch", "sweep", "installations", "land", "runs", "catch_up", "notify", "prune"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
LEASE_SECONDS = 30
PARK_AFTER = 10
"""The failures in a row after which work is parked."""
_WINDOW = 32


@dataclass(frozen=True, order=True)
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
    installation: int = 0
    cause: str | None = None
    """The id of a delivery that made it due."""


@dataclass(frozen=True)
class Turns:
    """What a claimant has given to each installation, so that the next claim can be fair."""

    held: Mapping[int, int] = field(default_factory=dict)
    last_served: Mapping[int, float] = field(default_factory=dict)
    spare: int = 0
    """How many claims beyond the limit may go to installations that hold none."""


@dataclass(frozen=True)
class Stuck:
    """Work whose last pass failed. `error` is for operators: it may name private things."""

    key: Key
    failures: int
    error: str
    parked: bool
    since: datetime
    next_try: datetime
    repo: str | None
    cause: str | None


_THE_ROW = and_(*(column == bindparam(f"the_{column.name}") for column in work.primary_key))
_HELD = and_(_THE_ROW, work.c.owner == bindparam("the_owner"))
_FREE = work.c.leased_until <= NOW
_OF_KIND = work.c.kind == bindparam("the_kind")
# The run loop holds its row for as long as it is well, so it never ends a pass to clear a failure.
_FAILING = and_(work.c.failures > 0, or_(work.c.kind != "runs", _FREE))


def _naming(key: Key, **more: Any) -> dict[str, Any]:
    return {f"the_{name}": value for name, value in (vars(key) | more).items()}


class _Due(NamedTuple):
    kind: Kind
    repo_id: int
    pull: int
    cause: str | None
    delay: float
    postpones: bool


def _upsert(new: postgresql.Insert | sqlite.Insert, due: Sequence[ColumnElement[Any]]) -> Executable:
    kind, repo_id, pull, cause, delay = due
    installation = select(repos.c.installation).where(repos.c.id == repo_id).correlate_except(repos)
    values = {
        "kind": kind,
        "repo_id": repo_id,
        "pull": pull,
        "cause": cause,
        "installation": func.coalesce(installation.scalar_subquery(), 0),
        "due_at": NOW + delay,
        "generation": literal_column("1"),
        "leased_until": literal_column("0"),
        "failures": literal_column("0"),
    }
    new = new.from_select(list(values), select(*values.values()).where(true()))
    in_line = and_(_FREE, work.c.due_at <= NOW)
    postponed = and_(bindparam("the_postpones", type_=Boolean), ~in_line)
    stays = and_(work.c.due_at < new.excluded.due_at, ~postponed)
    changes = {
        "generation": work.c.generation + 1,
        "due_at": case((stays, work.c.due_at), else_=new.excluded.due_at),
        "cause": func.coalesce(new.excluded.cause, work.c.cause),
        "installation": new.excluded.installation,
    }
    # A pass that has yet to begin will see this event too, so under a backlog most events write nothing here.
    covered = and_(work.c.owner.is_(None), work.c.due_at <= NOW, work.c.cause.is_not(None))
    return new.on_conflict_do_update(index_elements=list(work.primary_key), set_=changes, where=~covered)


_TYPES = (Text, BigInteger, Integer, Text, Double)
_DUE_BY_ROW = _upsert(
    postgresql.insert(work),
    [bindparam(f"the_{name}", type_=kind) for name, kind in zip(_Due._fields, _TYPES, strict=False)],
)
# SQLite lets go of Python's lock at each row, and getting it back costs more than the row. So all go as one.
_LISTED = func.json_each(bindparam("rows")).table_valued("value").c.value
_DUE_BY_LIST = _upsert(
    sqlite.insert(work),
    [func.json_extract(_LISTED, literal_column(f"'$[{index}]'")) for index in range(len(_TYPES))],
)


def _write_due(connection: Connection, wanted: list[_Due]) -> None:
    if connection.dialect.name == "postgresql":
        wanted.sort(key=itemgetter(0, 1, 2))
        rows = [{f"the_{name}": value for name, value in one._asdict().items()} for one in wanted]
        connection.execute(_DUE_BY_ROW, rows)
        return
    for postpones in {one.postpones for one in wanted}:
        listed = msgspec.json.encode([one for one in wanted if one.postpones == postpones]).decode()
        connection.execute(_DUE_BY_LIST, {"rows": listed, "the_postpones": postpones})


def make_due(
    connection: Connection, key: Key, delay: float = 0, cause: str | None = None, postpones: bool = False
) -> None:
    """Work that is due sooner stays so, unless this `postpones` it and it is not yet in line for a worker.

    `cause` is a delivery's id. Rows are locked last and in order, so that the queue causes no deadlock.
    """
    at_commit(connection, _write_due, _Due(key.kind, key.repo_id, key.pull, cause, delay, postpones))


def _first_free(column: ColumnElement[Any], *conditions: ColumnElement[bool]) -> Select[Any]:
    return select(column).where(*conditions, _FREE).order_by(work.c.due_at).limit(1)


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
_OLDEST = select(*_CANDIDATE).where(_OF_KIND, _FREE).order_by(work.c.due_at).limit(bindparam("most"))
_FIRSTS = _first_of_each_installation()
_LOCK = select(work).where(_THE_ROW, _FREE, work.c.due_at <= NOW).with_for_update(skip_locked=True)
_UNTIL = NOW + bindparam("the_seconds", type_=Double)
_LEASE = update(work).where(_THE_ROW).values(owner=bindparam("the_owner"), leased_until=_UNTIL)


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
        if row := connection.execute(_LOCK, _naming(key)).first():
            connection.execute(_LEASE, _naming(key, owner=owner, seconds=seconds))
            claims.append(Claim(key, row.generation, row.failures, owner, row.installation, row.cause))
            held[row.installation] += 1
    return claims, min((row.due_at - now for row in rows if row.due_at > now), default=None)


_HOLDS = select(work.c.generation).where(_HELD).with_for_update(read=True, key_share=True)
_RENEW = update(work).where(_HELD).values(leased_until=_UNTIL)


def holds(connection: Connection, claim: Claim) -> bool:
    """If so, nobody can take the row until this transaction ends. Events can still make it due."""
    return connection.scalar(_HOLDS, _naming(claim.key, owner=claim.owner)) is not None


def renew(connection: Connection, claim: Claim, seconds: float = LEASE_SECONDS) -> bool:
    """False if the lease has passed to someone else."""
    return connection.execute(_RENEW, _naming(claim.key, owner=claim.owner, seconds=seconds)).rowcount == 1


_UNCHANGED = work.c.generation == bindparam("the_generation")
_FINISH = delete(work).where(_HELD, _UNCHANGED)
_NEXT = case((_UNCHANGED, _UNTIL), (work.c.due_at > NOW, work.c.due_at), else_=NOW)
_PUT_BACK = update(work).where(_HELD).values(owner=None, leased_until=0, due_at=_NEXT)
_SUCCEED = _PUT_BACK.values(
    failures=0, error=None, failing_since=None, cause=case((_UNCHANGED, None), else_=work.c.cause)
)
_FAIL = _PUT_BACK.values(
    failures=work.c.failures + 1,
    error=bindparam("the_error"),
    failing_since=func.coalesce(work.c.failing_since, NOW),
)


def _ending(claim: Claim, again_in: float | None) -> dict[str, Any]:
    return _naming(claim.key, owner=claim.owner, generation=claim.generation, seconds=again_in or 0)


def release(connection: Connection, claim: Claim, again_in: float | None, error: str | None = None) -> None:
    """End a pass. With `again_in` None and nothing new, the row goes."""
    ending = _ending(claim, again_in)
    if again_in is not None or not connection.execute(_FINISH, ending).rowcount:
        connection.execute(_FAIL if error else _SUCCEED, ending | {"the_error": error})


def put_back(connection: Connection, claim: Claim, again_in: float) -> None:
    """End a pass that neither failed nor finished: it met a rate limit, or the server is stopping."""
    connection.execute(_PUT_BACK, _ending(claim, again_in))


def failing(connection: Connection, limit: int | None = None) -> list[Stuck]:
    """Those with the most failures first."""
    query = select(work, repos.c.name).outerjoin(repos, repos.c.id == work.c.repo_id).where(_FAILING)
    rows: Sequence[Row[Any]] = connection.execute(
        query.order_by(work.c.failures.desc(), *work.primary_key).limit(limit)
    ).all()
    return [
        Stuck(
            Key(row.kind, row.repo_id, row.pull),
            row.failures,
            row.error or "",
            row.failures >= PARK_AFTER,
            datetime.fromtimestamp(row.failing_since or row.due_at, UTC),
            datetime.fromtimestamp(row.due_at, UTC),
            row.name,
            row.cause,
        )
        for row in rows
    ]


def retry(connection: Connection, key: Key) -> bool:
    """Make failing work due now, with its count of failures at zero. False if it is not failing."""
    afresh = {"failures": 0, "error": None, "failing_since": None, "generation": work.c.generation + 1}
    again = update(work).where(_THE_ROW, _FAILING).values(**afresh, due_at=NOW)
    return connection.execute(again, _naming(key)).rowcount == 1


def backlog(connection: Connection) -> dict[tuple[str, str], int]:
    """How many rows of each kind are due now, how many failed their last pass, and how many are parked."""
    parked = and_(_FAILING, work.c.failures >= PARK_AFTER)
    counts = {}
    for state, condition in (("due", work.c.due_at <= NOW), ("failing", _FAILING), ("parked", parked)):
        for kind, count in connection.execute(
            select(work.c.kind, func.count()).where(condition).group_by(work.c.kind)
        ):
            counts[kind, state] = count
    return counts
