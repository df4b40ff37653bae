"""Imported entries that have only a login, and the one time that each is matched to an account."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from sqlalchemy import Connection, bindparam, func, select, update

from bot.model.cla import Entry
from bot.model.people import Account
from bot.store import queue, waiting
from bot.store.bulk import insert_rows
from bot.store.tables import claims, people, signatures

# A sweep of no repository.
BINDING = queue.Key("sweep")
_PENDING = claims.c.state == "pending"
_SETTLE = update(claims).where(claims.c.entry == bindparam("key"), claims.c.account_id.is_(None))


def add(connection: Connection, entries: Iterable[Entry]) -> None:
    rows = [
        (one.id, one.login.lower(), claim.made_by.timestamp(), claim.state, claim.account_id)
        for one in entries
        if (claim := one.claim)
    ]
    insert_rows(connection, claims, ("entry", "login", "made_by", "state", "account_id"), rows)


def make_due_if_pending(connection: Connection) -> None:
    if connection.scalar(select(claims.c.entry).where(_PENDING).limit(1)):
        queue.make_due(connection, BINDING)


def pending_for(connection: Connection, accounts: Collection[Account]) -> tuple[tuple[str, str], ...]:
    """The agreement and login of each entry that may yet turn out to be one of these accounts'."""
    logins = sorted({account.login.lower() for account in accounts})
    query = select(signatures.c.agreement, claims.c.login).join(signatures, signatures.c.id == claims.c.entry)
    rows = connection.execute(query.where(_PENDING, claims.c.login.in_(logins)))
    return tuple(sorted({(agreement, login) for agreement, login in rows}))


def next_logins(connection: Connection, limit: int) -> list[str]:
    """Those for whom a pull request waits come first."""
    pending = select(claims.c.login).where(_PENDING).distinct().limit(limit)
    awaited = pending.where(claims.c.login.in_(select(people.c.person).where(people.c.part == waiting.LOGIN)))
    logins = [*connection.scalars(awaited), *connection.scalars(pending.order_by(claims.c.login))]
    return list(dict.fromkeys(logins))[:limit]


def settle(connection: Connection, holders: Mapping[str, tuple[int, datetime] | None]) -> None:
    """`holders` has, for each login, the id and the creation time of the account that has it now."""
    outcomes = []
    for row in connection.execute(select(claims).where(_PENDING, claims.c.login.in_(list(holders)))):
        holder = holders[row.login]
        id = holder[0] if holder and holder[1] <= row.made_by else None
        state = "bound" if id else "newer_account" if holder else "no_account"
        outcomes.append({"key": row.entry, "state": state, "account_id": id})
    if outcomes:
        connection.execute(_SETTLE.where(_PENDING), outcomes)
    waiting.wake_for(connection, [holder[0] for holder in holders.values() if holder], list(holders))


def follow_signatures(connection: Connection) -> None:
    """A revocation by login belongs to whoever signed under that login, whatever they are called now."""
    joined = signatures.outerjoin(claims, claims.c.entry == signatures.c.id)
    owner = func.coalesce(signatures.c.account_id, claims.c.account_id)
    query = select(signatures.c.id, signatures.c.agreement, signatures.c.login, signatures.c.at, owner)
    query = query.select_from(joined)
    if not (loose := connection.execute(query.where(signatures.c.action == "revoke", owner.is_(None))).all()):
        return
    signed = defaultdict(list)
    for _, agreement, login, at, id in connection.execute(
        query.where(signatures.c.action == "sign", owner.is_not(None))
    ):
        signed[agreement, login.lower()].append((at.timestamp() if at else 0, id))
    outcomes = [
        {"key": key, "state": "bound", "account_id": max(earlier)[1]}
        for key, agreement, login, at, _ in loose
        if (earlier := [one for one in signed[agreement, login.lower()] if one[0] <= at.timestamp()])
    ]
    if outcomes:
        connection.execute(_SETTLE, outcomes)
