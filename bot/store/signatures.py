"""The append-only record of who has signed what."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from bot.model.cla import Signature
from bot.model.people import Account
from bot.store import pulls, queue
from bot.store.tables import signatures


@dataclass(frozen=True)
class Signer:
    """An account's newest signature under one agreement."""

    signature: Signature
    revoked_at: datetime | None = None


def _append(connection: Connection, action: str, signature: Signature, at: datetime, evidence: str) -> None:
    account = signature.account
    connection.execute(
        signatures.insert().values(
            action=action,
            agreement=signature.agreement,
            version=signature.version,
            sha256=signature.sha256,
            account_id=account.id,
            login=account.login,
            at=at,
            evidence=evidence,
        )
    )
    for key in pulls.signed_by(connection, account.id):
        queue.make_due(connection, key)


def sign(connection: Connection, signature: Signature) -> None:
    """Every open pull request that waits for this account is made due."""
    _append(connection, "sign", signature, signature.at, signature.evidence)


def revoke(connection: Connection, signature: Signature, at: datetime, reason: str) -> None:
    _append(connection, "revoke", signature, at, reason)


def signers(connection: Connection, *conditions: ColumnElement[Any]) -> list[Signer]:
    found: dict[tuple[str, int], Signer] = {}
    for row in connection.execute(select(signatures).where(*conditions).order_by(signatures.c.serial)):
        key = (row.agreement, row.account_id)
        if row.action == "sign":
            account = Account(row.account_id, row.login)
            found[key] = Signer(
                Signature(row.agreement, row.version, row.sha256, account, row.at, row.evidence)
            )
        elif key in found:
            found[key] = Signer(found[key].signature, row.at)
    return list(found.values())


def standing(connection: Connection, accounts: Collection[Account]) -> tuple[Signature, ...]:
    listed = signers(connection, signatures.c.account_id.in_(sorted({account.id for account in accounts})))
    return tuple(signer.signature for signer in listed if signer.revoked_at is None)
