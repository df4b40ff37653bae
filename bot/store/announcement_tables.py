"""The changes that GitHub has lately announced."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from bot.model.announcements import Announcement
from bot.store.tables import Json, metadata

announcements = Table(
    "announcements",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("about", Text, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("announcement", Json(Announcement), nullable=False),
    Index("announcements_by_subject", "repo_id", "about"),
)
