"""The tables of pull requests, for `bot.service.pulls`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from bot.model.progress import Reasons
from bot.model.queue.decision import Removal
from bot.model.queue.records import Ticket
from bot.model.records import BotPull, Feedback, OutboxItem
from bot.model.turns import Cause
from bot.store.tables.columns import Json, Time, metadata, pull_table, required

pulls = Table(
    "pulls",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    required("open", Boolean),
    required("head"),
    required("head_seen_at", Time),
    Column("settled_at", Time),
    Column("board_column", Text),
    Column("writes_since", Time),
    Column("writes", Integer),
    Column("snapshot", LargeBinary),
    # The limit that its status comment says it has exceeded.
    Column("over_limit", Text),
    Column("upgraded_at", Time),
    Column("conflicting", Boolean),
    Index("pulls_by_head", "repo_id", "head"),
    Index("pulls_by_openness", "repo_id", "open"),
)

people = Table(
    "people",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Index("people_by_person", "part", "person"),
)

grants = pull_table(
    "grants",
    *map(required, ("kind", "login", "commit", "base", "act", "right", "source", "subject", "reason")),
    required("account_id", BigInteger),
    required("at", Time),
    Column("revoked_at", Time),
)

holds = pull_table(
    "holds",
    required("account_id", BigInteger),
    required("login"),
    required("at", Time),
    required("reason"),
    Column("lifted_at", Time),
)

errands = pull_table("errands", required("errand", Json(OutboxItem)))

HAS_LANDED = text("landed_as <> ''")

landings = pull_table(
    "landings",
    *map(required, ("commit", "base", "state", "reason")),
    required("at", Time),
    Column("refusals", Integer, nullable=False, server_default="0"),
    Column("refused_in", Text, nullable=False, server_default=""),
    Column("ticket", Json(Ticket)),
    Column("removal", Json(Removal)),
    Column("landed_as", Text, nullable=False, server_default=""),
    Column("landed_on", Text, nullable=False, server_default=""),
    Column("cause", Json(Cause)),
    Index("landings_by_state", "repo_id", "state"),
    Index("landings_by_time", "repo_id", "base", "at", sqlite_where=HAS_LANDED, postgresql_where=HAS_LANDED),
)

feedback = pull_table("feedback", required("report", Json(Feedback)))

former_heads = pull_table("former_heads")

export_pulls = Table(
    "export_pulls",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    required("finished", Boolean),
    required("record", Json(BotPull)),
)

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
