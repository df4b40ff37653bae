"""Reading a dashboard page's address (its repository, filters and page number), and linking to others."""

import re
from dataclasses import dataclass
from urllib.parse import urlencode

from aiohttp import web

from bot.service.dashboard.access import Access, AccessControl
from bot.service.dashboard.paging import Page
from bot.text.escape import one_line
from bot.web.pages import Pages

REPO_PATH = "/repos/{owner}/{repo}"


class Address:
    """Reads the named parameters, and makes links that differ from this page's in a few."""

    def __init__(self, request: web.Request, *names: str) -> None:
        self._values = {name: one_line(request.query.get(name, ""), 150) for name in names}

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def number(self, name: str) -> int | None:
        return int(self[name]) if re.fullmatch("[0-9]{1,18}", self[name]) else None

    def link(self, **changes: object) -> str:
        """Link to this list with these parameters changed, on its first page unless they say otherwise."""
        values = self._values | {"page": "", "before": ""} | changes
        return "?" + urlencode({name: value for name, value in values.items() if value})


@dataclass(frozen=True)
class Paging:
    """The line under a list: which items are shown, and links to the pages on either side."""

    words: str
    previous: str | None
    next: str | None

    @classmethod
    def of(cls, address: Address, page: Page) -> "Paging":
        return cls(
            f"{page.skip + 1:,} to {min(page.total, page.skip + page.size):,} of {page.total:,}",
            address.link(page=page.number - 1) if page.number > 1 else None,
            address.link(page=page.number + 1) if page.number < page.last else None,
        )


def repo_name(request: web.Request) -> str:
    return f"{request.match_info['owner']}/{request.match_info['repo']}"


async def repo_access(request: web.Request, pages: Pages, access_control: AccessControl) -> Access:
    """Find the repository, or raise a 404. An id wins over the name, which an old link may have wrong."""
    visitor, repo_id = pages.visitor(request), Address(request, "repo_id").number("repo_id")
    if repo_id is None:
        access = await access_control.named(repo_name(request), visitor)
    else:
        access = await access_control.numbered(repo_id, visitor)
    if access is None:
        raise pages.not_found(request)
    return access
