"""What the pages of the merge queues show a visitor."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.model.queue.places import PlaceInLine
from bot.model.queue.records import QueueRecord
from bot.service.dashboard.access import Access, View
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.dashboard.paging import Page
from bot.service.pulls import queue_line
from bot.service.queue import views

QUEUES_A_PAGE, BRANCHES_A_PAGE = 24, 5


@dataclass(frozen=True)
class QueueSummary:
    repo_id: int
    record: QueueRecord
    line: list[PlaceInLine]
    landed: int
    chip_hours: float


def overview(
    connection: Connection, view: View, wanted: int | None, now: datetime
) -> tuple[list[QueueSummary], Page]:
    found = views.records(connection, view.repos, view.member_of)
    page = Page.of(wanted, len(found), QUEUES_A_PAGE)
    return [
        QueueSummary(
            id,
            record,
            queue_line.present(connection, id, record, now),
            *views.totals(connection, id, record.base, now),
        )
        for id, record in page.cut_from(found)
    ], page


def repo_page(
    connection: Connection, access: Access, wanted: int | None, now: datetime
) -> tuple[list[views.QueueView], Page, RepoHeading]:
    ids = [access.repo.id]
    found = views.records(connection, ids, ids if access.member else ())
    page = Page.of(wanted, len(found), BRANCHES_A_PAGE)
    queues = [views.view(connection, id, record, now) for id, record in page.cut_from(found)]
    return queues, page, repo_heading(connection, access)
