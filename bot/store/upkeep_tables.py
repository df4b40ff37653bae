"""The restores that this database has been through."""

from sqlalchemy import Column, Table

from bot.store.tables import Time, metadata

restores = Table(
    "restores",
    metadata,
    Column("restored_at", Time, primary_key=True),
    Column("taken_at", Time, nullable=False),
)
