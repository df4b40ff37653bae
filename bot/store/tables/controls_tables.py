"""The tables of pauses and modes, for `bot.service.controls`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Table,
    Text,
)

from bot.model.modes import EffectiveModes
from bot.store.tables.columns import Json, Time, metadata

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

# A repository with no row has always been live in every feature.
standings = Table(
    "standings",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("standing", Json(EffectiveModes), nullable=False),
)
