"""Keeps what each benchmark took on a branch's commits, for the dashboard's plots."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from bot.model.runs import Run, RunResult
from bot.store import statements
from bot.store.tables import benchmark_times


@dataclass(frozen=True)
class BenchmarkTime:
    run_id: str
    function: str
    job: str
    commit: str
    at: datetime
    """When the run was asked for."""
    seconds: float
    regressed: bool


def record(connection: Connection, run: Run, result: RunResult) -> None:
    asked = run.request
    if asked.watches_branch and asked.trusted and not (asked.part or result.reused):
        times = [
            BenchmarkTime(
                asked.id, one.function, asked.job, asked.commit, run.created_at, seconds, one.regressed
            )
            for one in result.benchmarks
            if (seconds := one.head_seconds)
        ]
        if rows := [vars(one) | {"repo_id": run.repo_id, "branch": asked.base} for one in times]:
            statements.add_new(connection, benchmark_times, rows)


def branches(connection: Connection, repo_id: int) -> list[str]:
    own = benchmark_times.c
    return list(
        connection.scalars(select(own.branch).filter_by(repo_id=repo_id).distinct().order_by(own.branch))
    )


def has_any(connection: Connection, repo_id: int) -> bool:
    return connection.scalar(select(benchmark_times.c.branch).filter_by(repo_id=repo_id).limit(1)) is not None


def newest(connection: Connection, repo_id: int, branch: str, most: int) -> list[BenchmarkTime]:
    """A branch's newest times, oldest first."""
    own = benchmark_times.c
    query = select(own.run_id, own.function, own.job, own.commit, own.at, own.seconds, own.regressed)
    query = query.filter_by(repo_id=repo_id, branch=branch).order_by(own.at.desc()).limit(most)
    return [BenchmarkTime(*row) for row in connection.execute(query)][::-1]
