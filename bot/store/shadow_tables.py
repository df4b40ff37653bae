"""The modes in force, and what the shadow has seen."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table

from bot.model.modes import Standing
from bot.model.shadow import Memory, Observation
from bot.store.tables import Json, Time, metadata

# A repository with no row has always been live in every feature.
standings = Table(
    "standings",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("standing", Json(Standing), nullable=False),
)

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
