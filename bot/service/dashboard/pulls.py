"""What the home page, the queue and a pull request's page show."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.model.controls import Pauses
from bot.model.modes import EffectiveModes
from bot.model.progress import OPEN_STAGES, Progress, Reasons, Stage
from bot.model.records import Grant
from bot.model.runs import Run
from bot.service.controls import mode_store, pauses
from bot.service.dashboard import queries
from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.dashboard.paging import Page
from bot.service.pulls import landings, summary
from bot.service.pulls.summary import Selection
from bot.service.runs import store as run_store
from bot.text.timeline import TimelineRow, timeline

PULLS_A_PAGE, RECENTLY_CLOSED, LONGEST_WAITS = 50, 10, 5
SHOWN_RUNS, SHOWN_ENTRIES = 50, 300


def _totals(tally: Mapping[int, Counter[Stage]]) -> dict[Stage, int]:
    return {stage: sum(counts[stage] for counts in tally.values()) for stage in OPEN_STAGES}


@dataclass(frozen=True)
class Home:
    tally: dict[int, Counter[Stage]]
    """For each repository, the number of open pull requests at each stage."""
    counts: dict[Stage, int]
    mine: dict[Stage, int]
    """Like `counts`, for those that wait for the visitor."""
    longest: list[Progress]
    """The longest waits: for the visitor if there are any, and otherwise for anyone."""
    paused: Pauses
    modes: dict[int, EffectiveModes]


def home(connection: Connection, visible: Selection, for_visitor: Selection | None) -> Home:
    tally = summary.tally(connection, visible)
    counts, mine = _totals(tally), _totals(summary.tally(connection, for_visitor) if for_visitor else {})
    shown = (for_visitor, mine) if for_visitor and any(mine.values()) else (visible, counts)
    longest = summary.page(connection, *shown, 0, LONGEST_WAITS)
    return Home(tally, counts, mine, longest, pauses.read(connection), mode_store.every(connection))


@dataclass(frozen=True)
class QueuePage:
    counts: dict[Stage, int]
    lines: list[Progress]
    page: Page
    paused: Pauses


def queue_page(connection: Connection, chosen: Selection, stage: str, page_number: int | None) -> QueuePage:
    """List the open pull requests at `stage`, or at every stage if it names none."""
    counts = _totals(summary.tally(connection, chosen))
    listed = {each: count for each, count in counts.items() if each == stage} or counts
    page = Page.of(page_number, sum(listed.values()), PULLS_A_PAGE)
    lines = summary.page(connection, chosen, listed, page.skip, page.size)
    return QueuePage(counts, lines, page, pauses.read(connection))


@dataclass(frozen=True)
class RepoPage:
    heading: RepoHeading
    queue: QueuePage
    recently_closed: list[Progress]


def repo_page(
    connection: Connection,
    access: Access,
    chosen: Selection,
    stage: str,
    page_number: int | None,
    with_closed: bool,
) -> RepoPage:
    closed = summary.lately_over(connection, chosen, RECENTLY_CLOSED) if with_closed else []
    queue = queue_page(connection, chosen, stage, page_number)
    return RepoPage(repo_heading(connection, access), queue, closed)


@dataclass(frozen=True)
class PullPage:
    """Grants, runs and the timeline's entries are listed newest first."""

    heading: RepoHeading
    line: Progress
    reasons: Reasons
    grants: list[tuple[Grant, datetime | None]]
    runs: list[Run]
    entries: list[TimelineRow]


def pull_page(connection: Connection, access: Access, number: int) -> PullPage | None:
    """Read a pull request's page. None if it is unknown, or in shadow and the visitor is not a member."""
    key = (access.repo.id, number)
    found = summary.find(connection, *key)
    if found is None or (found[0].shadow and not access.member):
        return None
    line, reasons = found
    grants, runs = queries.grants_of(connection, *key), run_store.for_pull(connection, *key)
    holds = queries.holds_of(connection, *key)
    entries = timeline(line, reasons, grants[::-1], holds, runs, landings.for_pull(connection, *key))
    heading = repo_heading(connection, access)
    return PullPage(heading, line, reasons, grants, list(runs[::-1][:SHOWN_RUNS]), entries[:SHOWN_ENTRIES])
