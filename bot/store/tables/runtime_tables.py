"""The tables of `bot.service.runtime`: who has each repository's name, and long timelines."""

from sqlalchemy import (
    BigInteger,
    Column,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from bot.store.tables.columns import Time, metadata

name_holders = Table(
    "name_holders",
    metadata,
    Column("name", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
)

timelines = Table(
    "timelines",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    # When the reading began, and the serial of the last delivery that had been stored by then.
    Column("read_at", Time, nullable=False),
    Column("last_delivery", BigInteger, nullable=False),
    Column("events", LargeBinary),
    # The limit that the reading ran into, if any.
    Column("refusal", Text),
)
