"""Stores landings: one row for each commit that was cleared to land on a base branch."""

from collections.abc import Collection
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, false, or_, select, update

from bot.model.mirror import Landed
from bot.model.records import ON_THE_BRANCH, Landing, LandingState
from bot.model.turns import Cause
from bot.service.pulls import former_heads
from bot.store import prebuilt, work_queue
from bot.store.database import insert
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import holds, landings, pulls

_ALL = select(landings.c.pull, *(landings.c[field.name] for field in fields(Landing))).order_by(
    landings.c.serial
)
_OF_PULL = _ALL.where(of_named_pull(landings))


def _where(connection: Connection, *conditions: ColumnElement[Any]) -> list[tuple[int, Landing]]:
    return [(pull, Landing(*rest)) for pull, *rest in connection.execute(_ALL.where(*conditions))]


def for_pull(connection: Connection, repo_id: int, pull: int) -> tuple[Landing, ...]:
    return tuple(Landing(*row[1:]) for row in prebuilt.rows(connection, _OF_PULL, naming(repo_id, pull)))


def in_state(
    connection: Connection, repo_id: int, states: Collection[LandingState]
) -> list[tuple[int, Landing]]:
    """The repository's landings in these states, each with its pull request's number, oldest first."""
    return _where(connection, landings.c.repo_id == repo_id, landings.c.state.in_(states))


def _put(
    connection: Connection, repo_id: int, pull: int, landing: Landing, only_if: ColumnElement[bool] | None
) -> None:
    key = {"repo_id": repo_id, "pull": pull, "id": f"{landing.commit}:{landing.base}"}
    new = insert(connection, landings).values(**key, **vars(landing))
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_=vars(landing), where=only_if))


def request(connection: Connection, repo_id: int, pull: int, landing: Landing) -> None:
    """Ask for a landing, or withdraw it. One that has started or gone further is left as it is."""
    not_started = or_(*(landings.c.state == state for state in ("wanted", "waiting", "withdrawn", "failed")))
    _put(connection, repo_id, pull, landing, not_started)
    if landing.state == "wanted" or landing.ticket:
        work_queue.make_due(connection, work_queue.Key("land", repo_id))


def report(connection: Connection, repo_id: int, pull: int, landing: Landing) -> None:
    """Store a landing's outcome, and make its pull request due."""
    if landing.state == "in_review":
        # A pull request has one review branch for each base, so this commit has replaced any other there.
        replaced = (of_pull(landings, repo_id, pull), landings.c.base == landing.base)
        connection.execute(
            update(landings).where(*replaced, landings.c.state == "in_review").values(state="withdrawn")
        )
    _put(connection, repo_id, pull, landing, None)
    head = connection.scalar(select(pulls.c.head).where(of_pull(pulls, repo_id, pull)))
    if landing.state in ON_THE_BRANCH and landing.commit != head:
        former_heads.add(connection, repo_id, pull, landing.commit)
    work_queue.make_due(connection, work_queue.Key("pull", repo_id, pull))


def _row(repo_id: int, pull: int, landing: Landing) -> tuple[ColumnElement[bool], ...]:
    same = (landings.c.commit == landing.commit, landings.c.base == landing.base)
    return of_pull(landings, repo_id, pull), *same


def set_ticket(
    connection: Connection, repo_id: int, pull: int, landing: Landing, wake_queue: bool = True
) -> None:
    """Store a landing's new ticket. It keeps its state, and so its place in the queue."""
    connection.execute(update(landings).where(*_row(repo_id, pull, landing)).values(ticket=landing.ticket))
    if wake_queue:
        work_queue.make_due(connection, work_queue.Key("land", repo_id))


def in_queues(connection: Connection, repo_id: int) -> list[tuple[int, Landing]]:
    """Return the landings that wait in any of the repository's merge queues, each with its pull request."""
    return [(pull, one) for pull, one in in_state(connection, repo_id, ["wanted", "started"]) if one.ticket]


def put_back(connection: Connection, repo_id: int, pull: int, landing: Landing) -> None:
    """Mark a landing that was under way as waiting again, now that it is known not to have happened."""
    row = _row(repo_id, pull, landing)
    connection.execute(update(landings).where(*row, landings.c.state == "started").values(state="wanted"))


def start(connection: Connection, repo_id: int, pull: int, landing: Landing) -> bool:
    """Mark a landing as under way. False if it has been withdrawn since it was read."""
    row = _row(repo_id, pull, landing)
    mark = update(landings).where(*row, landings.c.state.in_(["wanted", "started"])).values(state="started")
    return connection.execute(mark).rowcount == 1


def set_wait_reason(
    connection: Connection, repo_id: int, pull: int, landing: Landing, reason: str, cause: Cause | None = None
) -> None:
    """Store why a landing is waiting, or clear that with an empty reason. Its state does not change."""
    row = _row(repo_id, pull, landing)
    waits = landings.c.state.in_(["wanted", "started", "in_review", "imported"])
    is_new = or_(landings.c.reason != reason, landings.c.cause.is_(None) if cause else false())
    if connection.execute(
        update(landings).where(*row, waits, is_new).values(reason=reason, cause=cause)
    ).rowcount:
        work_queue.make_due(connection, work_queue.Key("pull", repo_id, pull))


def hold_all(connection: Connection, repo_id: int, reason: str) -> None:
    """Store the reason for a pause on every landing that is waiting for the bot."""
    for pull, landing in in_state(connection, repo_id, ["wanted", "started", "imported"]):
        set_wait_reason(connection, repo_id, pull, landing, reason, Cause.LANDING_DELAYED)


def arrived(
    connection: Connection, repo_id: int, base: str, landed: Collection[Landed], now: datetime
) -> None:
    """Mark the commits that reached the public branch as landed.

    This overrides any earlier state, since internal reviewers can land a commit that was withdrawn.
    """
    for one in landed:
        for landing in for_pull(connection, repo_id, one.number):
            if (landing.commit, landing.base) == (one.head, base) and not landing.state.endswith("landed"):
                state: LandingState = "landed" if one.merged else "partly_landed"
                done = replace(
                    landing, state=state, at=now, reason="", removal=None, landed_as=one.public_commit
                )
                report(connection, repo_id, one.number, done)
                if landing.ticket:
                    work_queue.make_due(connection, work_queue.Key("land", repo_id))


def called_off(connection: Connection, repo_id: int) -> list[int]:
    """The pull requests that were closed or put on hold after they went into internal review."""
    same = {table: (table.c.repo_id == repo_id, table.c.pull == landings.c.pull) for table in (pulls, holds)}
    closed = exists().where(*same[pulls], ~pulls.c.open)
    held = exists().where(*same[holds], holds.c.lifted_at.is_(None))
    found = _where(connection, landings.c.repo_id == repo_id, landings.c.state == "in_review", closed | held)
    return [number for number, _ in found]
