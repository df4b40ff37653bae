"""What the benchmarks page shows: each benchmark's times along one branch."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection

from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.runs import benchmark_times
from bot.service.runs.benchmark_times import BenchmarkTime

MAX_TIMES, MAX_POINTS = 10_000, 100


@dataclass(frozen=True)
class BenchmarksPage:
    heading: RepoHeading
    branches: list[str]
    branch: str
    series: dict[tuple[str, str], list[BenchmarkTime]]
    """For each job and function, oldest first."""


def _along_branch(times: list[BenchmarkTime]) -> list[BenchmarkTime]:
    """Move a repeat on an old commit back beside that commit's first run."""
    places = {commit: place for place, commit in enumerate(dict.fromkeys(one.commit for one in times))}
    return sorted(times, key=lambda one: places[one.commit])[-MAX_POINTS:]


def benchmarks_page(connection: Connection, access: Access, branch: str) -> BenchmarksPage:
    branches = benchmark_times.branches(connection, access.repo.id)
    if branch not in branches:
        branch = (
            access.repo.default_branch if access.repo.default_branch in branches else "".join(branches[:1])
        )
    series: defaultdict[tuple[str, str], list[BenchmarkTime]] = defaultdict(list)
    for one in benchmark_times.newest(connection, access.repo.id, branch, MAX_TIMES):
        series[one.job, one.function].append(one)
    ordered = {name: _along_branch(series[name]) for name in sorted(series)}
    return BenchmarksPage(repo_heading(connection, access), branches, branch, ordered)
