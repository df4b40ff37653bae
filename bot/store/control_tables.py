"""The tables of pauses, the audit trail, mirrors' status and notifications."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from bot.model.mirror_status import MirrorStatus
from bot.model.notices import Message, Notice, Verdict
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

verdicts = Table(
    "verdicts",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("failing", Boolean, nullable=False),
    Column("verdict", Json(Verdict), nullable=False),
    Index("verdicts_by_state", "failing"),
)

# One row: the time up to which ended runs have been read into `verdicts`.
verdicts_read = Table(
    "verdicts_read",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("up_to", Time, nullable=False),
)

# The failures that each destination knows of, or will once its news has gone out.
told = Table(
    "told",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("notice", Json(Notice), nullable=False),
)

news = Table(
    "news",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("destination", Text, nullable=False),
    Column("notice", Json(Notice), nullable=False),
    Index("news_by_destination", "destination", "serial"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("message", Json(Message), nullable=False),
)
