"""Matching imported signatures that have only a login to GitHub accounts. Each is matched once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, update

from bot.github.accounts import LOGINS_A_QUERY, profiles
from bot.github.app import App
from bot.github.errors import Gone
from bot.model.cla import SignatureEntry
from bot.model.people import Account
from bot.service.cla import rechecks
from bot.store import repos, work_queue
from bot.store.database import Database
from bot.store.statements import insert_rows
from bot.store.tables import claims, people, signatures

# The queue's key for this work: a sweep that names no repository.
BINDING = work_queue.Key("sweep")
_PENDING = claims.c.state == "pending"
_RESOLVE = update(claims).where(claims.c.entry == bindparam("key"), claims.c.account_id.is_(None))
_JOINED = signatures.outerjoin(claims, claims.c.entry == signatures.c.id)
_OWNER = func.coalesce(signatures.c.account_id, claims.c.account_id)
_PENDING_FOR = (
    select(signatures.c.agreement, claims.c.login)
    .join(signatures, signatures.c.id == claims.c.entry)
    .where(_PENDING, claims.c.login.in_(bindparam("logins", expanding=True)))
)
# A spreadsheet may drop a signature's time of day, or its zone.
_SAME_SIGNATURE = timedelta(days=1)
# The id and the creation time of the account that has a login now.
Holder = tuple[int, datetime]
_Row = Row[*tuple[Any, ...]]


def add(connection: Connection, entries: Iterable[SignatureEntry]) -> None:
    """Store a lookup for each of these entries that has only a login."""
    rows = [
        (one.id, one.login.lower(), claim.made_by.timestamp(), claim.state, claim.account_id)
        for one in entries
        if (claim := one.claim)
    ]
    insert_rows(connection, claims, ("entry", "login", "made_by", "state", "account_id"), rows)


def make_due_if_pending(connection: Connection) -> None:
    if connection.scalar(select(claims.c.entry).where(_PENDING).limit(1)):
        work_queue.make_due(connection, BINDING)


def pending_for(connection: Connection, accounts: Collection[Account]) -> tuple[tuple[str, str], ...]:
    """List the agreement and login of each unmatched entry that may belong to one of these accounts."""
    logins = sorted({account.login.lower() for account in accounts})
    rows = connection.execute(_PENDING_FOR, {"logins": logins})
    return tuple(sorted({(agreement, login) for agreement, login in rows}))


def next_logins(connection: Connection, limit: int) -> list[str]:
    """Choose the logins to look up next, starting with those that a pull request waits for."""
    pending = select(claims.c.login).where(_PENDING).distinct().limit(limit)
    awaited = pending.where(
        claims.c.login.in_(select(people.c.person).where(people.c.part == rechecks.LOGIN))
    )
    logins = [*connection.scalars(awaited), *connection.scalars(pending.order_by(claims.c.login))]
    return list(dict.fromkeys(logins))[:limit]


def _same_signatures(claim: _Row, signed: Sequence[_Row]) -> list[_Row]:
    """Find the signatures under this login that may be the same one, imported more than once."""
    if any(one.at is None and one.made_by == claim.made_by for one in signed):
        return list(signed)
    return [one for one in signed if one.at and abs(one.at - claim.made_by) <= _SAME_SIGNATURE]


def _outcome(claim: _Row, duplicates: Sequence[_Row], holder: Holder | None) -> tuple[str, int | None]:
    """Decide whose signature this is. What is known of a duplicate wins over who has the login today."""
    owners, made_by = {one.owner for one in duplicates if one.owner}, claim.made_by
    if not owners:
        if refusal := next((one.state for one in duplicates if one.state != "pending"), None):
            return refusal, None
        made_by = min([made_by, *(one.made_by for one in duplicates)])
    elif holder is None or holder[0] not in owners:
        return ("bound", owners.pop()) if len(owners) == 1 else ("no_account", None)
    if holder is None:
        return "no_account", None
    return ("bound", holder[0]) if holder[1] <= made_by else ("newer_account", None)


def settle(connection: Connection, holders: Mapping[str, Holder | None]) -> None:
    """Match the pending entries under these logins, given the account that has each login now."""
    login = func.lower(signatures.c.login)
    facts = (signatures.c.agreement, signatures.c.action, signatures.c.at, claims.c.made_by, claims.c.state)
    query = select(signatures.c.id, login.label("login"), _OWNER.label("owner"), *facts).select_from(_JOINED)
    rows = connection.execute(query.where(login.in_(list(holders)))).all()
    signed = defaultdict(list)
    for row in rows:
        if row.action == "sign":
            signed[row.agreement, row.login].append(row)
    outcomes = {
        row.id: _outcome(row, _same_signatures(row, signed[row.agreement, row.login]), holders[row.login])
        for row in rows
        if row.state == "pending"
    }
    if outcomes:
        values = [{"key": key, "state": state, "account_id": id} for key, (state, id) in outcomes.items()]
        connection.execute(_RESOLVE.where(_PENDING), values)
    rechecks.wake_for(connection, {id for _, id in outcomes.values() if id}, list(holders))


def follow_signatures(connection: Connection) -> None:
    """Match each revocation that has only a login to whoever had signed under that login."""
    query = select(signatures.c.id, signatures.c.agreement, signatures.c.login, signatures.c.at, _OWNER)
    query = query.select_from(_JOINED)
    if not (
        unmatched := connection.execute(query.where(signatures.c.action == "revoke", _OWNER.is_(None))).all()
    ):
        return
    signed = defaultdict(list)
    for _, agreement, login, at, id in connection.execute(
        query.where(signatures.c.action == "sign", _OWNER.is_not(None))
    ):
        signed[agreement, login.lower()].append((at.timestamp() if at else 0, id))
    outcomes = [
        {"key": key, "state": "bound", "account_id": max(earlier)[1]}
        for key, agreement, login, at, _ in unmatched
        if (earlier := [one for one in signed[agreement, login.lower()] if one[0] <= at.timestamp()])
    ]
    if outcomes:
        connection.execute(_RESOLVE, outcomes)


# 720 queries an hour, of an installation's 5,000.
PACE_SECONDS = 5.0


async def bind_logins(db: Database, app: App) -> float | None:
    """Look up one batch of logins on GitHub. Returns the seconds until the next batch, if there is one."""
    if not (logins := await db.run(next_logins, LOGINS_A_QUERY)):
        return None
    for installation in sorted({repo.installation for repo in await db.run(repos.active)}):
        try:
            found = await profiles(app.client(installation), logins)
        except Gone:
            continue
        holders = {
            login: (one.account.id, one.created_at) if one and not one.is_organisation else None
            for login, one in found.items()
        }
        await db.run(settle, holders)
        return PACE_SECONDS if len(logins) == LOGINS_A_QUERY else None
    return None
