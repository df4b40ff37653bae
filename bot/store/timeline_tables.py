"""The copies of long timelines."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text, text

from bot.store.tables import Time, deliveries, metadata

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
