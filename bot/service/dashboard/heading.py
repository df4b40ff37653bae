"""The heading that all of a repository's pages share."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.model.controls import Part
from bot.service.controls import mode_store, pauses
from bot.service.dashboard.access import Access
from bot.service.runs import benchmark_times
from bot.service.runs.flakes import history
from bot.text import pauses as text

_PAUSABLE: tuple[Part, ...] = ("landing", "import", "export")


@dataclass(frozen=True)
class RepoHeading:
    access: Access
    notices: list[tuple[str, datetime]]
    """A sentence for each pause that affects the repository, and when that pause began."""
    frozen: bool
    """Whether all work on it is paused, so that its pull requests are shown as they were."""
    in_shadow: bool
    """Whether this visitor has a shadow report to read."""
    has_benchmarks: bool
    has_tests: bool


def repo_heading(connection: Connection, access: Access) -> RepoHeading:
    paused, repo_id = pauses.read(connection), access.repo.id
    in_force = dict.fromkeys(paused.stopping(repo_id, part) for part in _PAUSABLE)
    return RepoHeading(
        access,
        [(text.plain(pause), pause.since) for pause in in_force if pause],
        paused.stopping(repo_id) is not None,
        access.member and bool(mode_store.find(connection, repo_id).features("shadow")),
        benchmark_times.has_any(connection, repo_id),
        history.has_any(connection, repo_id, access.member),
    )
