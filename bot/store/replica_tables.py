"""What replicas know of each other. All times here are the database's, and no row matters for long."""

from sqlalchemy import Boolean, Column, Double, Index, Table, Text

from bot.store.tables import metadata

replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("live_until", Double, nullable=False),
    Column("draining", Boolean, nullable=False),
)

# What has changed lately that a replica may have cached.
changes = Table(
    "changes",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Index("changes_by_time", "at"),
)
