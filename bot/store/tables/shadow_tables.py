"""Shadow mode's table, for `bot.service.shadow`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    Table,
)

from bot.model.shadow import Memory, Observation
from bot.store.tables.columns import Json, Time, metadata

observations = Table(
    "observations",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("open", Boolean, nullable=False),
    Column("seen_at", Time, nullable=False),
    Column("observation", Json(Observation), nullable=False),
    Column("memory", Json(Memory), nullable=False),
    Index("observations_by_time", "repo_id", "open", "seen_at"),
)
