"""The dashboard's tables."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from bot.model.progress import Reasons
from bot.store.tables import Json, Time, metadata

progress = Table(
    "progress",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("title", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("since", Time, nullable=False),
    Column("waits_for", Json(tuple[str, ...]), nullable=False),
    Column("reason", Text, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("reasons", Json(Reasons), nullable=False),
    # It covers the queue's counts and its order, so neither reads a row that is not shown.
    Index("progress_by_stage", "stage", "repo_id", "since", "shadow", "pull"),
)

# For open pull requests only: who each waits for and who wrote it, in lower case.
progress_people = Table(
    "progress_people",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Index("progress_people_by_person", "part", "person"),
)

# Counts each time that a pass or a webhook gave cause to think a repository private.
private_signs = Table(
    "private_signs",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("serial", BigInteger, nullable=False),
)
