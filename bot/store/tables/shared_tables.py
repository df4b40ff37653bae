"""The tables that many features share, whose queries are in `bot.store`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    text,
)

from bot.model.announcements import Announcement
from bot.store.tables.columns import Json, Time, metadata, pull_table, required, serial

work = Table(
    "work",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    required("generation", BigInteger),
    required("due_at", Double),
    Column("owner", Text),
    required("leased_until", Double),
    required("failures", Integer),
    Column("error", Text),
    Column("installation", BigInteger, nullable=False, server_default="0"),
    Column("cause", Text),
    Column("failing_since", Double),
    # The leases in a row that ran out and were never given back.
    Column("lapses", Integer, nullable=False, server_default="0"),
    # How far a burst of events may put off the work.
    Column("due_by", Double),
    Index("work_by_due", "kind", "due_at"),
    Index("work_by_installation", "kind", "installation", "due_at"),
)

repos = Table(
    "repos",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    required("name"),
    required("installation", BigInteger),
    required("active", Boolean),
    required("live_since", Time),
    Column("swept_rules", Text),
    Column("good_rules", Text),
)

# Counts each time that a reconcile or a webhook gave cause to think a repository private.
private_signs = Table(
    "private_signs",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("serial", BigInteger, nullable=False),
)

# Only these are indexed, since each index that includes a delivery costs a page written to disk.
RERUN = text("action = 'rerequested'")

MERGE_GROUP = text("event = 'merge_group'")

deliveries = Table(
    "deliveries",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    required("event"),
    required("received_at", Time),
    Column("action", Text),
    Column("installation", BigInteger),
    Column("repo_id", BigInteger),
    Column("repo", Text),
    Column("pull", Integer),
    Column("commit", Text),
    Column("sender_id", BigInteger),
    Column("sender", Text),
    Column("subject", Text),
    Column("app_id", BigInteger),
    Index("merge_groups_by_pull", "repo_id", "pull", sqlite_where=MERGE_GROUP, postgresql_where=MERGE_GROUP),
    Index("reruns_by_repo", "repo_id", sqlite_where=RERUN, postgresql_where=RERUN),
    Index("deliveries_by_commit", "repo_id", "commit"),
)

TEXT_CHANGED = text(
    "event IN ('issue_comment', 'pull_request_review') AND action IN ('edited', 'deleted', 'dismissed')"
)

Index(
    "text_changes_by_pull",
    deliveries.c.repo_id,
    deliveries.c.pull,
    sqlite_where=TEXT_CHANGED,
    postgresql_where=TEXT_CHANGED,
)

catch_up = Table(
    "catch_up",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("floor", Time, nullable=False),
    Column("read_to", Time, nullable=False),
    Column("cursor", Text),
    Column("round_began", Time),
)

announcements = Table(
    "announcements",
    metadata,
    serial(),
    Column("repo_id", BigInteger, nullable=False),
    Column("about", Text, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("announcement", Json(Announcement), nullable=False),
    Index("announcements_by_subject", "repo_id", "about"),
)

rulings = pull_table(
    "rulings", required("outcome"), required("at", Time), required("details", Json(tuple[str, ...]))
)

audit = Table(
    "audit",
    metadata,
    serial(),
    Column("once", Text, unique=True),
    Column("at", Time, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("action", "actor", "commit", "subject", "detail")),
    Column("actor_id", BigInteger),
    Column("repo_id", BigInteger),
    Column("pull", Integer),
    Index("audit_by_repo", "repo_id", "serial"),
    Index("audit_by_pull", "repo_id", "pull", "serial"),
    Index("audit_by_action", "action", "serial"),
)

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
