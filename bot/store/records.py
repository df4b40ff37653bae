"""A pull request's records: read for a snapshot, and added to by a plan."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, select, update

from bot.model.modes import Feature
from bot.model.people import Account
from bot.model.plan import Entries
from bot.model.pulls import Pull
from bot.model.records import Errand, Grant, Hold, Records, Ruling
from bot.model.snapshot import Snapshot
from bot.store import (
    audit,
    claims,
    companies,
    export_pulls,
    feedback,
    former_heads,
    landings,
    pulls,
    queue,
    restores,
    runs,
    signatures,
    tables,
    waiting,
)
from bot.store.database import insert
from bot.store.pulls import of_pull
from bot.store.repos import KnownRepo

_GRANT_TEXTS = ("kind", "commit", "base", "act", "right", "source", "subject", "reason")


def _account(row: Row[Any]) -> Account:
    return Account(row.account_id, row.login)


def _who(account: Account) -> dict[str, Any]:
    return {"account_id": account.id, "login": account.login}


def load(
    connection: Connection, repo: KnownRepo, pull: Pull, head_seen_at: datetime, column: str | None
) -> Records:
    def rows(table: Table) -> Sequence[Row[Any]]:
        query = select(table).where(of_pull(table, repo.id, pull.number)).order_by(table.c.serial)
        return connection.execute(query).all()

    return Records(
        live_since=repo.live_since,
        head_seen_at=head_seen_at,
        grants=tuple(
            Grant(account=_account(row), at=row.at, **{name: getattr(row, name) for name in _GRANT_TEXTS})
            for row in rows(tables.grants)
            if row.revoked_at is None
        ),
        holds=tuple(
            Hold(row.id, _account(row), row.at, row.reason) for row in rows(tables.holds) if not row.lifted_at
        ),
        rulings=tuple(Ruling(row.id, row.outcome, row.at, row.details) for row in rows(tables.rulings)),
        errands=tuple(row.errand for row in rows(tables.errands)),
        runs=runs.for_pull(connection, repo.id, pull.number),
        landings=landings.for_pull(connection, repo.id, pull.number),
        signatures=signatures.standing(connection, pull.people()),
        unbound=claims.pending_for(connection, pull.people()),
        listings=companies.concerning(connection, pull),
        column=column,
        restore=restores.last(connection),
        export=export_pulls.find(connection, repo.id, pull.head_branch),
        feedback=feedback.find(connection, repo.id, pull.number, pull.head),
    )


def _add(connection: Connection, table: Table, repo_id: int, pull: int, rows: list[dict[str, Any]]) -> None:
    if rows:
        key = {"repo_id": repo_id, "pull": pull}
        connection.execute(insert(connection, table).on_conflict_do_nothing(), [key | row for row in rows])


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


def add_errands(connection: Connection, repo_id: int, pull: int, errands: Sequence[Errand]) -> None:
    _add(
        connection, tables.errands, repo_id, pull, [{"id": errand.id, "errand": errand} for errand in errands]
    )


def has_ruling(connection: Connection, repo_id: int, pull: int, id: str) -> bool:
    query = select(tables.rulings.c.id).where(
        of_pull(tables.rulings, repo_id, pull), tables.rulings.c.id == id
    )
    return connection.scalar(query) is not None


def add_ruling(connection: Connection, repo_id: int, pull: int, ruling: Ruling) -> None:
    _add(connection, tables.rulings, repo_id, pull, [vars(ruling)])


def send(connection: Connection, repo_id: int, pull: int, head: str, errand: Errand, now: datetime) -> None:
    """Have the pull request's own pass run an errand, even if it was closed before the bot went live."""
    row = {"repo_id": repo_id, "pull": pull, "open": True, "head": head, "head_seen_at": now}
    connection.execute(insert(connection, tables.pulls).values(row).on_conflict_do_nothing())
    add_errands(connection, repo_id, pull, [errand])
    queue.make_due(connection, queue.Key("pull", repo_id, pull))


def finish_errand(connection: Connection, repo_id: int, pull: int, id: str) -> None:
    connection.execute(
        delete(tables.errands).where(of_pull(tables.errands, repo_id, pull), tables.errands.c.id == id)
    )


def drop_errands(connection: Connection, repo_id: int, dormant: Collection[Feature]) -> None:
    """Those that features left undone as they stopped being live, so that none is run much later."""
    for row in connection.execute(select(tables.errands).where(tables.errands.c.repo_id == repo_id)).all():
        if set(row.errand.features) <= set(dormant):
            finish_errand(connection, repo_id, row.pull, row.id)


def _note_former_head(connection: Connection, snapshot: Snapshot) -> None:
    key = (snapshot.repo.id, snapshot.pull.number)
    if (seen := pulls.find(connection, *key)) and seen.head != snapshot.pull.head:
        cleared = any(landing.commit == seen.head for landing in snapshot.records.landings)
        if cleared or snapshot.export or feedback.find(connection, *key, seen.head):
            former_heads.add(connection, *key, seen.head)


def _watch_signers(connection: Connection, snapshot: Snapshot) -> None:
    pull, seen = snapshot.pull, snapshot.records
    if snapshot.agreements and pull.state == "open":
        waiting.note(connection, snapshot.repo.id, pull)
    if seen.unbound:
        queue.make_due(connection, claims.BINDING)
    # What changed since the snapshot could not know that this pull request waits for it.
    if (
        signatures.standing(connection, pull.people()) != seen.signatures
        or claims.pending_for(connection, pull.people()) != seen.unbound
        or companies.concerning(connection, pull) != seen.listings
    ):
        queue.make_due(connection, queue.Key("pull", snapshot.repo.id, pull.number))


def enter(connection: Connection, snapshot: Snapshot, entries: Entries) -> None:
    """Store all that a pass decided, but for its landing, which waits until the checks are written."""
    repo_id, pull, now = snapshot.repo.id, snapshot.pull.number, snapshot.now
    asked = [name for errand in entries.errands if errand.kind in ("assign", "cc") for name in errand.names]
    if entries.signatures:
        waiting.turn_to_wake(connection)
    _note_former_head(connection, snapshot)
    pulls.save(connection, snapshot, asked)
    _watch_signers(connection, snapshot)
    if snapshot.origin == "unchecked" and snapshot.pull.state == "open":
        queue.make_due(connection, queue.Key("land", repo_id))
    _add(connection, tables.rulings, repo_id, pull, [vars(ruling) for ruling in entries.rulings])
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
    add_errands(connection, repo_id, pull, entries.errands)
    for signature in entries.signatures:
        signatures.sign(connection, signature)
    restores.stand_in(connection, entries.stand_ins, now)
    if entries.found_landing:
        landings.request(connection, repo_id, pull, entries.found_landing)
    for id, reason in entries.cancels:
        runs.cancel(connection, id, reason)
    for request in entries.runs:
        runs.add(connection, request, repo_id, pull, now)
