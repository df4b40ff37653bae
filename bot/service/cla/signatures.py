"""The append-only record of who has signed what.

Entries take effect in the order of their dates, not the order of storing, so importing an old file undoes
no revocation.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Result, bindparam, delete, select

from bot.model.cla import Action, LoginLookup, Signature, SignatureEntry, Signer
from bot.model.people import Account
from bot.service.cla import agreements, logins, rechecks
from bot.store import tables
from bot.store.database import advisory_lock
from bot.store.statements import insert_rows
from bot.store.tables import signatures, signer_details
from bot.store.work_queue import Key

_STORED = ("id", "agreement", "action", "login", "account_id", "at", "version", "sha256", "evidence",
           "imported_at")  # fmt: skip
_IMPORT_CACHE_KIB = 64 * 1024
_CLAIM = tables.claims.c
_ENTRIES = (
    select(*(signatures.c[name] for name in _STORED), _CLAIM.made_by, _CLAIM.state, _CLAIM.account_id)
    .outerjoin(tables.claims, _CLAIM.entry == signatures.c.id)
    .order_by(signatures.c.serial)
)
_IDS = bindparam("ids", expanding=True, type_=signatures.c.account_id.type)
_OF_ACCOUNTS = _ENTRIES.where(
    signatures.c.id.in_(
        select(signatures.c.id)
        .where(signatures.c.account_id.in_(_IDS))
        .union_all(select(_CLAIM.entry).where(_CLAIM.account_id.in_(_IDS)))
    )
)


def _stored(one: SignatureEntry) -> tuple[object, ...]:
    at, imported_at = one.at and one.at.timestamp(), one.imported_at and one.imported_at.timestamp()
    return (one.id, one.agreement, one.action, one.login, one.account_id, at, one.version, one.sha256,
            one.evidence, imported_at)  # fmt: skip


def _append(connection: Connection, new: Sequence[SignatureEntry]) -> None:
    if connection.dialect.name == "sqlite":
        # Needed for writes as well as deletions: a page that splits leaves a copy of its rows behind.
        connection.exec_driver_sql("PRAGMA secure_delete=ON")
    insert_rows(connection, signatures, _STORED, list(map(_stored, new)))
    logins.add(connection, new)
    personal = [(one.id, msgspec.json.encode(one.details).decode()) for one in new if one.details]
    insert_rows(connection, signer_details, ("entry", "details"), personal)


def _read(rows: Result[*tuple[Any, ...]]) -> list[SignatureEntry]:
    return [SignatureEntry(*row[:-3], claim=LoginLookup(*row[-3:]) if row[-2] else None) for row in rows]  # type: ignore[misc]


def entries(connection: Connection, *conditions: ColumnElement[Any]) -> list[SignatureEntry]:
    """Read entries in the order in which they were stored, without personal details."""
    return _read(connection.execute(_ENTRIES.where(*conditions)))


def with_details(connection: Connection, found: Iterable[SignatureEntry]) -> list[SignatureEntry]:
    personal = {row.entry: row.details for row in connection.execute(select(signer_details))}
    return [replace(one, details=personal[one.id]) if one.id in personal else one for one in found]


def _in_time_order(history: Iterable[SignatureEntry]) -> list[SignatureEntry]:
    """Sort entries by date. Undated ones come first; in a tie, an imported signature precedes the rest."""
    return sorted(
        history,
        key=lambda one: (one.at.timestamp() if one.at else 0, not (one.imported_at and one.action == "sign")),
    )


def _with_versions(connection: Connection, found: list[SignatureEntry]) -> list[SignatureEntry]:
    """Give entries that were imported without a version the first version that a server offered."""
    if all(one.version for one in found) or not (first := agreements.first_versions(connection)):
        return found
    return [one if one.version else replace(one, version=first.get(one.agreement, "")) for one in found]


def _group_by_person(found: Sequence[SignatureEntry]) -> Iterable[list[SignatureEntry]]:
    ids: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for one in found:
        if one.owner:
            ids[one.agreement, one.login.lower()].add(one.owner)
    people: defaultdict[tuple[str, int | str], list[SignatureEntry]] = defaultdict(list)
    for one in found:
        person: int | str = one.owner or one.login.lower()
        namesakes = ids.get((one.agreement, person), ()) if isinstance(person, str) else ()
        # Two tools' files can hold one person, once by id and once by login.
        if len(namesakes) == 1 and one.claim and one.claim.state != "newer_account":
            person = min(namesakes)
        people[one.agreement, person].append(one)
    return people.values()


def signers(connection: Connection, agreement: str | None = None, details: bool = False) -> list[Signer]:
    """Sum up the record, with one item for each person and agreement."""
    found = entries(connection, *([signatures.c.agreement == agreement] if agreement else []))
    found = _with_versions(connection, with_details(connection, found) if details else found)
    listed = []
    for history in map(_in_time_order, _group_by_person(found)):
        newest, revoked_at, id, login = None, None, None, None
        for one in history:
            id, login = one.owner or id, one.login or login
            if one.action == "sign":
                newest, revoked_at = one, None
            elif one.action == "revoke":
                revoked_at = revoked_at or one.at
        if newest:
            listed.append(Signer(newest, id, login, revoked_at, tuple(history)))
    return listed


def in_force(connection: Connection, accounts: Collection[Account]) -> tuple[Signature, ...]:
    """Read these accounts' signatures that are in force: the newest of each version, unless revoked."""
    return in_force_and_revoked(connection, accounts)[0]


def in_force_and_revoked(
    connection: Connection, accounts: Collection[Account]
) -> tuple[tuple[Signature, ...], tuple[tuple[str, int], ...]]:
    """Read the signatures in force, and the agreement and account id of each one that stands revoked."""
    ids = sorted({account.id for account in accounts})
    found = _with_versions(connection, _read(connection.execute(_OF_ACCOUNTS, {"ids": ids})))
    by_person: defaultdict[tuple[str, int], dict[str, Signature]] = defaultdict(dict)
    for one in _in_time_order(found):
        assert one.owner
        versions, account = by_person[one.agreement, one.owner], Account(one.owner, one.login)
        if one.action == "revoke":
            versions.clear()
        elif one.action == "sign":
            versions[one.version] = Signature(
                one.agreement, one.version, one.sha256, account, one.at, one.evidence
            )
    signed = tuple(signature for versions in by_person.values() for signature in versions.values())
    revocations = {(one.agreement, one.owner) for one in found if one.action == "revoke"}
    return signed, tuple(key for key, versions in by_person.items() if not versions and key in revocations)


def _entry(action: Action, signature: Signature, at: datetime | None, evidence: str) -> SignatureEntry:
    account = signature.account
    return SignatureEntry(
        secrets.token_hex(16), signature.agreement, action, account.login, account.id, at,
        signature.version, signature.sha256, evidence,
    )  # fmt: skip


def _not_before(at: datetime, signed_at: datetime | None) -> datetime:
    """Round a time down to whole seconds, like GitHub's, but never to before the signature."""
    return max(at.replace(microsecond=0), signed_at or at.replace(microsecond=0))


def sign(
    connection: Connection,
    signature: Signature,
    details: Mapping[str, str] | None = None,
    made_in: Key | None = None,
) -> None:
    """Store a signature, and queue the pull requests that wait for it.

    `made_in` is the pull request whose reconcile found the signature, and so has counted it already.
    """
    entry = _entry("sign", signature, signature.at, signature.evidence)
    _append(connection, [replace(entry, details=dict(details or {}))])
    # A comment may be read only after a later revocation, and then it should not have been counted.
    stands = made_in and signature in in_force(connection, [signature.account])
    rechecks.wake_for(connection, [signature.account.id], but=made_in if stands else None)


def sign_once(connection: Connection, signature: Signature, details: Mapping[str, str]) -> bool:
    """Store a signature from the form. False if that version is signed already, as after a double click."""
    advisory_lock(connection, f"signature {signature.account.id}")
    signed = {(one.agreement, one.version) for one in in_force(connection, [signature.account])}
    if (signature.agreement, signature.version) in signed:
        return False
    sign(connection, signature, details)
    return True


def revoke(connection: Connection, signature: Signature, at: datetime, reason: str) -> None:
    _append(connection, [_entry("revoke", signature, _not_before(at, signature.at), reason)])
    rechecks.wake_for(connection, [signature.account.id])


def _follow_up(signer: Signer, action: Action, at: datetime, reason: str) -> list[SignatureEntry]:
    """Make the entries that revoke or erase: one for the account, and one for a login not matched to it."""
    at = _not_before(at, signer.newest.at)
    return [
        replace(
            one, id=secrets.token_hex(16), action=action, at=at, evidence=reason, imported_at=None, details={}
        )
        for one in {one.owner: one for one in signer.entries}.values()
    ]


def revoke_signer(connection: Connection, signer: Signer, at: datetime, reason: str) -> None:
    if signer.id:
        last = signer.newest
        account = Account(signer.id, signer.login or "")
        revoke(
            connection, Signature(last.agreement, last.version, last.sha256, account, last.at, ""), at, reason
        )
    _append(connection, [one for one in _follow_up(signer, "revoke", at, reason) if not one.owner])


def erase(connection: Connection, signer: Signer, at: datetime, reason: str) -> int:
    """Delete a person's details, and record that. Returns the number of signatures that had any."""
    theirs = signer_details.c.entry.in_([one.id for one in signer.entries])
    _append(connection, _follow_up(signer, "erase", at, reason))
    return connection.execute(delete(signer_details).where(theirs)).rowcount


def drop_old_pages(connection: Connection) -> None:
    """Remove erased details from SQLite's write-ahead log. This commits the transaction first."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("COMMIT")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _follow_erasures(
    connection: Connection, found: Sequence[SignatureEntry], new: Sequence[SignatureEntry]
) -> None:
    """Delete the details of people whom an imported export records as erased."""
    if erased := {(one.agreement, one.owner or one.login.lower()) for one in new if one.action == "erase"}:
        for one in found:
            if not one.details and (one.agreement, one.owner or one.login.lower()) in erased:
                connection.execute(delete(signer_details).where(signer_details.c.entry == one.id))


def add_imported(connection: Connection, found: Sequence[SignatureEntry]) -> list[SignatureEntry]:
    """Store, and return, the entries that are new. Details that were erased do not come back."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA cache_size=-{_IMPORT_CACHE_KIB}")
    known = set(connection.scalars(select(signatures.c.id)))
    erased = {
        (one.agreement, person)
        for one in entries(connection, signatures.c.action == "erase")
        for person in (one.owner, one.login.lower())
        if person
    }
    new = [
        replace(one, details={})
        if erased and {(one.agreement, one.owner), (one.agreement, one.login.lower())} & erased
        else one
        for one in {one.id: one for one in found if one.id not in known}.values()
    ]
    _append(connection, new)
    _follow_erasures(connection, found, new)
    logins.follow_signatures(connection)
    logins.make_due_if_pending(connection)
    if new:
        rechecks.wake_all(connection)
    return new
