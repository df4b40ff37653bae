"""The scheduler's tables. Each has at most one row for a run."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from bot.model.scheduling import Wait
from bot.store.tables import Json, Time, metadata

bookings = Table(
    "bookings",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("author_id", BigInteger),
    Column("pool", Text),
    Column("chips", Integer, nullable=False),
    Column("timeout_seconds", Double),
    Column("prioritised_at", Time),
    Column("wait", Json(Wait)),
    Column("shown", Json(Wait)),
    Column("shown_at", Time),
    Column("admitted_at", Time),
    Column("began_at", Time),
    Column("ended_at", Time),
    Column("seconds", Double),
    Index("bookings_by_end", "ended_at"),
)

trials = Table(
    "trials",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("job", Text, nullable=False),
    Column("tree", Text, nullable=False),
    Column("setting", Text, nullable=False),
    Column("reuse_key", Text),
    Index("trials_by_job", "repo_id", "job", "tree"),
)
