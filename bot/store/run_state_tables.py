"""What any replica needs to carry on with a run that another began."""

from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, Table, Text

from bot.store.tables import metadata

run_states = Table(
    "run_states",
    metadata,
    Column("name", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("saved_at", Double, nullable=False),
    Index("run_states_by_age", "name", "saved_at"),
)

# A log while it grows. It moves to the object store when its run ends.
run_logs = Table(
    "run_logs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("upto", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
