"""The tables of runs, for `bot.service.runs`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from bot.model.refs import ManualStart, SeenRefs, StartOutcome
from bot.model.runs import Placement, RunRequest, RunResult
from bot.model.scheduling import Wait
from bot.store.tables.columns import Json, Time, metadata, required, serial

OF_A_HUNT = text("hunt IS NOT NULL")
IS_PART = text("parent IS NOT NULL")
IN_A_QUEUE = text("queue IS NOT NULL")

runs = Table(
    "runs",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    required("repo_id", BigInteger),
    Column("pull", Integer),
    required("request", Json(RunRequest)),
    required("state"),
    required("created_at", Time),
    Column("started_at", Time),
    Column("ended_at", Time),
    Column("cancelled", Text),
    Column("placement", Json(Placement)),
    Column("result", Json(RunResult)),
    required("reported", Boolean),
    Index("runs_by_pull", "repo_id", "pull"),
    Index("runs_by_state", "state"),
    Column("commit", Text),
    Index("runs_by_commit", "repo_id", "commit"),
    Index("runs_by_report", "repo_id", "pull", "reported"),
    Index("runs_by_end", "ended_at"),
    # The base branch whose merge queue asked for it.
    Column("queue", Text),
    Index(
        "runs_by_queue", "repo_id", "queue", "serial", sqlite_where=IN_A_QUEUE, postgresql_where=IN_A_QUEUE
    ),
    # The run of which it is a shard or an attempt.
    Column("parent", Text),
    Index("runs_by_parent", "parent", sqlite_where=IS_PART, postgresql_where=IS_PART),
    # The search for a culprit that asked for it.
    Column("hunt", Text),
    Index("runs_by_hunt", "hunt", sqlite_where=OF_A_HUNT, postgresql_where=OF_A_HUNT),
)

benchmark_times = Table(
    "benchmark_times",
    metadata,
    serial(),
    required("repo_id", BigInteger),
    *map(required, ("branch", "run_id", "function", "job", "commit")),
    required("at", Time),
    required("seconds", Double),
    required("regressed", Boolean),
    UniqueConstraint("run_id", "function"),
    Index("benchmark_times_by_branch", "repo_id", "branch", "at"),
)

bookings = Table(
    "bookings",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("author_id", BigInteger),
    Column("pool", Text),
    Column("chips", Integer, nullable=False),
    Column("timeout_seconds", Double),
    Column("prioritised_at", Time),
    Column("wait", Json(Wait)),
    Column("shown", Json(Wait)),
    Column("shown_at", Time),
    Column("admitted_at", Time),
    Column("began_at", Time),
    Column("ended_at", Time),
    Column("seconds", Double),
    Index("bookings_by_end", "ended_at"),
)

trials = Table(
    "trials",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("job", Text, nullable=False),
    Column("tree", Text, nullable=False),
    Column("setting", Text, nullable=False),
    Column("reuse_key", Text),
    Index("trials_by_job", "repo_id", "job", "tree"),
)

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

schedule_marks = Table(
    "schedule_marks",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("id", Text, primary_key=True),
    required("at", Time),
)

seen_refs = Table(
    "seen_refs",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    required("record", Json(SeenRefs)),
)

manual_starts = Table(
    "manual_starts",
    metadata,
    serial(),
    Column("id", Text, nullable=False, unique=True),
    required("repo_id", BigInteger),
    required("at", Time),
    required("start", Json(ManualStart)),
    Column("outcome", Json(StartOutcome)),
    Index("manual_starts_by_repo", "repo_id", "serial"),
)

branch_decisions = Table(
    "branch_decisions",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("id", Text, primary_key=True),
    required("outcome"),
    required("at", Time),
)

restores = Table(
    "restores",
    metadata,
    Column("restored_at", Time, primary_key=True),
    Column("taken_at", Time, nullable=False),
)
