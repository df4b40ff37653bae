"""Makes work due."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Executable,
    Integer,
    Text,
    and_,
    bindparam,
    case,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

from bot.store.clock import NOW
from bot.store.database import LockOrder, at_commit
from bot.store.tables import repos, work
from bot.store.work_queue.keys import FREE, Key, Kind

LONGEST_POSTPONEMENT = 10.0
"""The most seconds by which events can postpone work.

The deadline is kept with the row, since replicas that each kept their own could take turns to postpone.
"""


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
    in_line = and_(FREE, work.c.due_at <= NOW)
    postponed = and_(bindparam("the_postpones", type_=Boolean), ~in_line)
    stays = and_(work.c.due_at < new.excluded.due_at, ~postponed)
    due_by = func.coalesce(work.c.due_by, NOW + literal_column(str(LONGEST_POSTPONEMENT), Double))
    too_late = and_(postponed, due_by < new.excluded.due_at)
    changes = {
        "generation": work.c.generation + 1,
        "due_at": case((stays, work.c.due_at), (too_late, due_by), else_=new.excluded.due_at),
        "due_by": case((postponed, due_by), else_=work.c.due_by),
        "cause": func.coalesce(new.excluded.cause, work.c.cause),
        "installation": new.excluded.installation,
    }
    # Work that has yet to begin will see this event too, so under a backlog most events write nothing here.
    # PostgreSQL locks the row all the same, so that the work cannot begin before this transaction has ended.
    covered = and_(work.c.owner.is_(None), work.c.due_at <= NOW, work.c.cause.is_not(None))
    return new.on_conflict_do_update(index_elements=list(work.primary_key), set_=changes, where=~covered)


_TYPES = (Text, BigInteger, Integer, Text, Double)
_DUE_BY_ROW = _upsert(
    postgresql.insert(work),
    [bindparam(f"the_{name}", type_=kind) for name, kind in zip(_Due._fields, _TYPES, strict=False)],
)
# SQLite lets go of Python's lock at each row, and getting it back costs more than the row. So all rows are
# written in one statement.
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
    """Make work due after `delay`.

    Work that is due sooner stays so, unless this `postpones` it and it is not yet in line for a worker.
    `cause` is a delivery's id. Rows are locked last and in order, so that the queue causes no deadlock.
    """
    due = _Due(key.kind, key.repo_id, key.pull, cause, delay, postpones)
    at_commit(connection, LockOrder.QUEUE, _write_due, due)
