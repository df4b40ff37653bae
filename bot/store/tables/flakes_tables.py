"""The tables of tests' history, for `bot.service.runs.flakes`."""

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
)

from bot.model.flakes import Failures
from bot.store.tables.columns import Json, Time, metadata, required, serial

test_reports = Table(
    "test_reports",
    metadata,
    serial(),
    required("repo_id", BigInteger),
    Column("run_id", Text, nullable=False, unique=True),
    *map(required, ("job", "commit", "tree", "setting", "suite")),
    required("at", Time),
    required("failures", Json(Failures)),
    required("chip_hours", Double),
    required("members_only", Boolean),
    required("has_flakes", Boolean),
    Index("test_reports_by_job", "repo_id", "job", "serial"),
    Index("test_reports_by_suite", "repo_id", "job", "suite"),
    Index("test_reports_by_flakes", "repo_id", "has_flakes", "job"),
)

test_suites = Table(
    "test_suites",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    required("size", Integer),
    required("tests", LargeBinary),
)

test_streaks = Table(
    "test_streaks",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("test", Text, primary_key=True),
    required("passes", Integer),
    required("members_only", Boolean),
)
