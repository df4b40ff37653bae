"""The repository that each name in the server file was first seen to mean."""

from sqlalchemy import BigInteger, Column, Table, Text

from bot.store.tables import metadata

name_holders = Table(
    "name_holders",
    metadata,
    Column("name", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
)
