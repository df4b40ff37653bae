"""The CLA's tables, for `bot.service.cla`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Table,
    Text,
)

from bot.model.cla import ListChange
from bot.store.tables.columns import Json, Time, metadata, required, serial

# Append-only: a revocation is a row of its own, and the newest row for an account and agreement counts.
signatures = Table(
    "signatures",
    metadata,
    serial(),
    *map(required, ("agreement", "action", "version", "sha256", "login", "evidence")),
    Column("account_id", BigInteger),
    Column("at", Time),
    Column("id", Text, nullable=False, unique=True),
    Column("imported_at", Time),
    Index("signatures_by_account", "account_id"),
)

# Apart from the signatures, so that they can be erased.
signer_details = Table(
    "signer_details",
    metadata,
    Column("entry", Text, primary_key=True),
    required("details", Json(dict[str, str])),
)

# For each signature or revocation that came with only a login, the account that it was bound to.
claims = Table(
    "claims",
    metadata,
    Column("entry", Text, primary_key=True),
    required("login"),
    required("made_by", Time),
    required("state"),
    Column("account_id", BigInteger),
    Index("claims_by_login", "state", "login"),
    Index("claims_by_account", "account_id"),
)

list_changes = Table(
    "list_changes",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    *map(required, ("agreement", "company", "kind", "subject")),
    required("change", Json(ListChange)),
    Index("list_changes_by_subject", "kind", "subject"),
)

agreement_texts = Table(
    "agreement_texts",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("agreement", "version", "sha256")),
    required("text"),
    required("first_served", Time),
    required("last_served", Time),
)
