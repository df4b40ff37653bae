"""The mark in GitHub's record of deliveries. The table has one row."""

from sqlalchemy import Column, Integer, Table, Text

from bot.store.tables import Time, metadata

catch_up = Table(
    "catch_up",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("floor", Time, nullable=False),
    Column("read_to", Time, nullable=False),
    Column("cursor", Text),
    Column("round_began", Time),
)
