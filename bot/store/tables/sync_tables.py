"""The mirror's tables, for `bot.service.sync`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Table,
    Text,
)

from bot.model.mirror_status import MirrorStatus
from bot.store.tables.columns import Json, Time, metadata, required

# The server file names repositories, and a name can pass to another one.
mirror_owners = Table(
    "mirror_owners",
    metadata,
    Column("name", Text, primary_key=True),
    Column("file", Text, primary_key=True),
    required("repo_id", BigInteger),
)

# How far each public branch has been searched for landings and reverts.
mirror_branches = Table(
    "mirror_branches",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    required("tip"),
    required("live_since", Time),
)

mirror_status = Table(
    "mirror_status",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    Column("status", Json(MirrorStatus), nullable=False),
)
