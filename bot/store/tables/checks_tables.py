"""The table of what each plan says of its checks, for `bot.service.checks`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    Table,
    Text,
)

from bot.model.verdicts import Verdicts
from bot.store.tables.columns import Json, Time, metadata

check_verdicts = Table(
    "check_verdicts",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("commit", Text, nullable=False),
    Column("verdicts", Json(Verdicts), nullable=False),
    # When people's rights were last read, if a passed check depends on any.
    Column("rights_read_at", Time),
    Index("check_verdicts_by_commit", "repo_id", "commit"),
)
