"""The tables of notifications, for `bot.service.notifications`."""

from sqlalchemy import (
    Boolean,
    Column,
    Index,
    Integer,
    Table,
    Text,
)

from bot.model.notices import BranchJobResult, Message, Notice
from bot.store.tables.columns import Json, Time, metadata, serial

verdicts = Table(
    "verdicts",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("failing", Boolean, nullable=False),
    Column("verdict", Json(BranchJobResult), nullable=False),
    Index("verdicts_by_state", "failing"),
)

# One row: the time up to which ended runs have been read into `verdicts`.
verdicts_read = Table(
    "verdicts_read",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("up_to", Time, nullable=False),
)

# The failures that each destination knows of, or will once its notices have gone out.
told = Table(
    "told",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("notice", Json(Notice), nullable=False),
)

news = Table(
    "news",
    metadata,
    serial(),
    Column("destination", Text, nullable=False),
    Column("notice", Json(Notice), nullable=False),
    Index("news_by_destination", "destination", "serial"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("message", Json(Message), nullable=False),
)
