"""Loads a pull request's records for a snapshot, and stores what a plan adds to them."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, delete, exists, select, update

from bot.model.cla import Listing, Signature
from bot.model.modes import EffectiveModes
from bot.model.people import Account
from bot.model.plan import Entries
from bot.model.pulls import Pull
from bot.model.records import DecisionRecord, Grant, Hold, OutboxItem, Records
from bot.model.snapshot import Snapshot
from bot.service.cla import companies, logins, rechecks, signatures
from bot.service.pulls import exports, former_heads, landings
from bot.service.pulls import store as pull_store
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.store import audit, decisions, prebuilt, statements, tables, work_queue
from bot.store.database import advisory_lock
from bot.store.repos import KnownRepo
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import restores as restore_marks

_GRANT_TEXTS = ("kind", "commit", "base", "act", "right", "source", "subject", "reason")
_OWN = (tables.grants, tables.holds, tables.rulings, tables.errands)
_ROWS = {table: select(table).where(of_named_pull(table)).order_by(table.c.serial) for table in _OWN}
# Most tables hold nothing for most pull requests, and one statement finds out which do.
_HAS_ROWS = {
    table: exists().where(of_named_pull(table))
    for table in (*_OWN, tables.pulls, tables.runs, tables.landings, tables.feedback)
} | {
    table: exists().select_from(table)
    for table in (tables.signatures, tables.claims, tables.list_changes, restore_marks, tables.export_pulls)
}
_PROBE = select(*_HAS_ROWS.values())
_UPGRADED_AT = select(tables.pulls.c.upgraded_at).where(of_named_pull(tables.pulls))
_FINISH = delete(tables.errands).where(of_named_pull(tables.errands), tables.errands.c.id == bindparam("id"))


def _account(row: Row[Any]) -> Account:
    return Account(row.account_id, row.login)


def _who(account: Account) -> dict[str, Any]:
    return {"account_id": account.id, "login": account.login}


def _filled(connection: Connection, repo_id: int, pull: int) -> set[Table]:
    found = prebuilt.first(connection, _PROBE, naming(repo_id, pull))
    return {table for table, has_rows in zip(_HAS_ROWS, found, strict=True) if has_rows}


def _cover(
    connection: Connection, pull: Pull, filled: set[Table]
) -> tuple[
    tuple[Signature, ...], tuple[tuple[str, int], ...], tuple[tuple[str, str], ...], tuple[Listing, ...]
]:
    """Return the signatures, revocations, unbound logins and listings of the pull request's people."""
    signed, revoked = (
        signatures.in_force_and_revoked(connection, pull.people())
        if tables.signatures in filled
        else ((), ())
    )
    return (
        signed,
        revoked,
        logins.pending_for(connection, pull.people()) if tables.claims in filled else (),
        companies.concerning(connection, pull) if tables.list_changes in filled else (),
    )


def _take_turn(connection: Connection, repo_id: int, pull: int, *, shared: bool = False) -> None:
    """Lock a pull request's records, so that a landing never sees a command without the hold it made."""
    advisory_lock(connection, f"records of {repo_id} {pull}", shared=shared)


def load(
    connection: Connection, repo: KnownRepo, pull: Pull, head_seen_at: datetime, column: str | None
) -> Records:
    key = (repo.id, pull.number)
    _take_turn(connection, *key, shared=True)
    filled = _filled(connection, *key)
    signed, revoked, unbound, listings = _cover(connection, pull, filled)

    def rows(table: Table) -> Sequence[Row[Any]]:
        return connection.execute(_ROWS[table], naming(*key)).all() if table in filled else ()

    holds = rows(tables.holds)
    return Records(
        live_since=repo.live_since,
        head_seen_at=head_seen_at,
        grants=tuple(
            Grant(account=_account(row), at=row.at, **{name: getattr(row, name) for name in _GRANT_TEXTS})
            for row in rows(tables.grants)
            if row.revoked_at is None
        ),
        holds=tuple(Hold(row.id, _account(row), row.at, row.reason) for row in holds if not row.lifted_at),
        lifted=tuple(row.id for row in holds if row.lifted_at),
        upgraded_at=connection.scalar(_UPGRADED_AT, naming(*key)) if tables.pulls in filled else None,
        rulings=tuple(
            DecisionRecord(row.id, row.outcome, row.at, row.details) for row in rows(tables.rulings)
        ),
        errands=tuple(row.errand for row in rows(tables.errands)),
        runs=run_store.for_pull(connection, *key) if tables.runs in filled else (),
        landings=landings.for_pull(connection, *key) if tables.landings in filled else (),
        signatures=signed,
        revoked=revoked,
        unbound=unbound,
        listings=listings,
        column=column,
        restore=recovery.last(connection) if restore_marks in filled else None,
        export=exports.find(connection, repo.id, pull.head_branch) if tables.export_pulls in filled else None,
        feedback=exports.find_feedback(connection, *key, pull.head) if tables.feedback in filled else None,
    )


def _add(connection: Connection, table: Table, repo_id: int, pull: int, rows: list[dict[str, Any]]) -> None:
    statements.add_new(connection, table, [{"repo_id": repo_id, "pull": pull} | row for row in rows])


def _stamp(
    connection: Connection, table: Table, repo_id: int, pull: int, ids: Collection[str], **when: datetime
) -> None:
    if ids:
        connection.execute(
            update(table).where(of_pull(table, repo_id, pull), table.c.id.in_(ids)).values(when)
        )


def revoke(connection: Connection, repo_id: int, pull: int, ids: Collection[str], now: datetime) -> None:
    _stamp(connection, tables.grants, repo_id, pull, ids, revoked_at=now)
    audit.revoked(connection, repo_id, pull, ids, now)


def add_to_outbox(connection: Connection, repo_id: int, pull: int, items: Sequence[OutboxItem]) -> None:
    _add(connection, tables.errands, repo_id, pull, [{"id": item.id, "errand": item} for item in items])


def send(connection: Connection, repo_id: int, pull: int, head: str, item: OutboxItem, now: datetime) -> None:
    """Queue an outbox item, even for a pull request that was closed before the bot went live."""
    row = {"repo_id": repo_id, "pull": pull, "open": True, "head": head, "head_seen_at": now}
    statements.add_new(connection, tables.pulls, [row])
    add_to_outbox(connection, repo_id, pull, [item])
    work_queue.make_due(connection, work_queue.Key("pull", repo_id, pull))


def remove_from_outbox(connection: Connection, repo_id: int, pull: int, id: str) -> None:
    connection.execute(_FINISH, naming(repo_id, pull) | {"id": id})


def after_mode_change(
    connection: Connection, repo_id: int, before: EffectiveModes, after: EffectiveModes
) -> None:
    """Drop the outbox items of features that have stopped being live, so that none is sent much later."""
    if before.held == after.held:
        return
    for row in connection.execute(select(tables.errands).where(tables.errands.c.repo_id == repo_id)).all():
        if set(row.errand.features) <= set(after.held):
            remove_from_outbox(connection, repo_id, row.pull, row.id)


def _note_former_head(connection: Connection, snapshot: Snapshot) -> None:
    key = (snapshot.repo.id, snapshot.pull.number)
    if (seen := pull_store.find(connection, *key)) and seen.head != snapshot.pull.head:
        cleared = any(landing.commit == seen.head for landing in snapshot.records.landings)
        if cleared or snapshot.export or exports.find_feedback(connection, *key, seen.head):
            former_heads.add(connection, *key, seen.head)


def _watch_signers(connection: Connection, snapshot: Snapshot) -> None:
    pull, seen = snapshot.pull, snapshot.records
    if snapshot.agreements and pull.state == "open":
        rechecks.note(connection, snapshot.repo.id, pull)
    if seen.unbound:
        work_queue.make_due(connection, logins.BINDING)
    # What changed since the snapshot could not know that this pull request waits for it.
    filled = _filled(connection, snapshot.repo.id, pull.number)
    if _cover(connection, pull, filled) != (seen.signatures, seen.revoked, seen.unbound, seen.listings):
        work_queue.make_due(connection, work_queue.Key("pull", snapshot.repo.id, pull.number))


def enter(connection: Connection, snapshot: Snapshot, entries: Entries) -> None:
    """Store all that a plan decided, except its landing, which waits until the checks are written."""
    repo_id, pull, now = snapshot.repo.id, snapshot.pull.number, snapshot.now
    asked = [name for item in entries.errands if item.kind in ("assign", "cc") for name in item.names]
    if entries.rulings:
        _take_turn(connection, repo_id, pull)
    if entries.signatures:
        rechecks.lock_signers(connection)
    _note_former_head(connection, snapshot)
    pull_store.save(connection, snapshot, asked)
    _watch_signers(connection, snapshot)
    if snapshot.origin == "unchecked" and snapshot.pull.state == "open":
        work_queue.make_due(connection, work_queue.Key("land", repo_id))
    decisions.add(connection, repo_id, pull, *entries.rulings)
    grants = [
        {
            "id": grant.id,
            "at": grant.at,
            **_who(grant.account),
            **{name: getattr(grant, name) for name in _GRANT_TEXTS},
        }
        for grant in entries.grants
    ]
    _add(connection, tables.grants, repo_id, pull, grants)
    audit.granted(connection, repo_id, pull, entries.grants)
    revoke(connection, repo_id, pull, entries.revoked, now)
    holds = [
        {"id": hold.act, "at": hold.at, "reason": hold.reason, **_who(hold.account)} for hold in entries.holds
    ]
    _add(connection, tables.holds, repo_id, pull, holds)
    _stamp(connection, tables.holds, repo_id, pull, entries.lifted, lifted_at=now)
    add_to_outbox(connection, repo_id, pull, entries.errands)
    for signature in entries.signatures:
        signatures.sign(connection, signature, made_in=work_queue.Key("pull", repo_id, pull))
    recovery.stand_in(connection, entries.stand_ins, now)
    if entries.found_landing:
        landings.request(connection, repo_id, pull, entries.found_landing)
    for id, reason in entries.cancels:
        run_store.cancel(connection, id, reason)
    for request in entries.runs:
        run_store.add(connection, request, repo_id, pull, now)
