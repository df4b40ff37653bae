"""The tables of pauses, the audit trail, mirrors' status and notifications."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from bot.model.mirror_status import MirrorStatus
from bot.store.tables import Json, Time, metadata

pauses = Table(
    "pauses",
    metadata,
    Column("part", Text, primary_key=True),
    Column("repo_id", BigInteger, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("since", Time, nullable=False),
)

# So that `pause` can tell a pool from a typo without the server file.
known_pools = Table("known_pools", metadata, Column("name", Text, primary_key=True))

audit = Table(
    "audit",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("once", Text, unique=True),
    Column("at", Time, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("action", "actor", "commit", "subject", "detail")),
    Column("actor_id", BigInteger),
    Column("repo_id", BigInteger),
    Column("pull", Integer),
    Index("audit_by_repo", "repo_id", "serial"),
    Index("audit_by_pull", "repo_id", "pull", "serial"),
    Index("audit_by_action", "action", "serial"),
)

mirror_status = Table(
    "mirror_status",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    Column("status", Json(MirrorStatus), nullable=False),
)
