"""Companies' lists, kept as an append-only history of who added and removed what."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, or_, select

from bot.model.cla import ListChange, Listing
from bot.model.pulls import Pull
from bot.store import waiting
from bot.store.tables import list_changes as changes

_ALL = select(changes.c.change).order_by(changes.c.serial)
_CONCERNING = _ALL.where(
    or_(
        changes.c.kind == "team",
        and_(changes.c.kind == "account", changes.c.subject.in_(bindparam("ids", expanding=True))),
        and_(changes.c.kind == "domain", changes.c.subject.in_(bindparam("domains", expanding=True))),
    )
)


def _in_time(found: Iterable[ListChange]) -> list[ListChange]:
    return sorted(found, key=lambda change: change.at)


def history(connection: Connection, *conditions: ColumnElement[Any]) -> list[ListChange]:
    return _in_time(connection.scalars(_ALL.where(*conditions)))


def history_of(connection: Connection, agreement: str, company: str) -> list[ListChange]:
    return history(connection, changes.c.agreement == agreement, changes.c.company == company)


def current(past: Iterable[ListChange]) -> list[ListChange]:
    """The additions that still hold."""
    last = {
        (one.listing.agreement, one.listing.company, one.listing.kind, one.listing.subject): one
        for one in past
    }
    return [one for one in last.values() if one.action == "add"]


def concerning(connection: Connection, pull: Pull) -> tuple[Listing, ...]:
    """The listings that may cover someone in this pull request."""
    ids = sorted({str(account.id) for account in pull.people()})
    found = connection.scalars(_CONCERNING, {"ids": ids, "domains": sorted(waiting.linked_domains(pull))})
    return tuple(one.listing for one in current(_in_time(found)))


def _append(connection: Connection, change: ListChange) -> None:
    keys = {name: getattr(change.listing, name) for name in ("agreement", "company", "kind", "subject")}
    connection.execute(changes.insert().values(id=change.id, change=change, **keys))


def record(connection: Connection, change: ListChange) -> None:
    """The pull requests that it may concern are made due."""
    _append(connection, change)
    listing = change.listing
    if listing.kind == "account":
        waiting.wake_for(connection, ids=[int(listing.subject)])
    elif listing.kind == "domain":
        waiting.wake_for(connection, domains=[listing.name])
    else:
        waiting.wake_all(connection)


def add_imported(connection: Connection, found: Sequence[ListChange]) -> int:
    known = set(connection.scalars(select(changes.c.id)))
    new = {one.id: one for one in found if one.id not in known}
    for change in new.values():
        _append(connection, change)
    if new:
        waiting.wake_all(connection)
    return len(new)
