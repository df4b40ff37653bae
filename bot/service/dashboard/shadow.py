"""What a repository's shadow report shows on the dashboard."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from bot.model.shadow import Observation
from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.dashboard.paging import Page
from bot.service.shadow import go_live
from bot.service.shadow.go_live import Preview
from bot.service.shadow.report import ShadowReport, report
from bot.store import repos

PULLS_A_PAGE = 20


@dataclass(frozen=True)
class ShadowPage:
    heading: RepoHeading
    report: ShadowReport
    listed: Sequence[Observation]
    page: Page
    preview: Preview | None


def _matches(seen: Observation, feature: str, only_differences: bool) -> bool:
    compared = [one for one in seen.comparisons if feature in ("", one.feature)]
    if only_differences:
        return any(one.outcome == "differs" for one in compared)
    return not feature or bool(compared) or any(action.step.feature == feature for action in seen.deeds)


def shadow_page(
    connection: Connection, access: Access, feature: str, only_differences: bool, page_number: int | None
) -> ShadowPage:
    """Read one page of the report, narrowed to `feature` unless that is empty."""
    found, known = report(connection, access.repo.id), repos.find(connection, access.repo.id)
    observed = (*found.pulls, *filter(None, [found.branch]))
    listed = [seen for seen in observed if _matches(seen, feature, only_differences)]
    page = Page.of(page_number, len(listed), PULLS_A_PAGE)
    preview = go_live.preview(connection, known) if known and found.features else None
    return ShadowPage(repo_heading(connection, access), found, page.cut_from(listed), page, preview)
