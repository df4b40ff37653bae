"""The table of searches for a culprit, for `bot.service.culprits`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Table,
    Text,
)

from bot.model.culprits import Hunt
from bot.store.tables.columns import Json, Time, metadata, required, serial

hunts = Table(
    "hunts",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    required("repo_id", BigInteger),
    required("red_run"),
    required("record", Json(Hunt)),
    Column("ended_at", Time),
    Index("hunts_by_repo", "repo_id", "serial"),
    Index("hunts_by_end", "ended_at"),
)
