"""The home page, the list of open pull requests, and each pull request's page."""

from collections import Counter
from dataclasses import replace
from typing import Any

from aiohttp import web

from bot.config.rules.schema import RULE_FILE
from bot.model.people import Account
from bot.service.dashboard import pulls
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.paging import Page
from bot.service.pulls import summary
from bot.service.pulls.summary import Selection
from bot.store.database import Database
from bot.text import timeline
from bot.text.runs import describe
from bot.web.dashboard.addresses import REPO_PATH, Address, Paging, repo_access
from bot.web.pages import Pages

REPOS_A_PAGE, TEAMS_ASKED, REPOS_ASKED = 30, 20, 20
_FILTERS = ("stage", "waiting_for", "author", "page")


def _listed(address: Address, queue: pulls.QueuePage) -> dict[str, Any]:
    paging = Paging.of(address, queue.page)
    return vars(queue) | {"paging": paging, "address": address}


class _QueuePages:
    def __init__(self, db: Database, pages: Pages, access_control: AccessControl) -> None:
        self._db, self._pages, self._access_control = db, pages, access_control

    def _render(self, request: web.Request, template: str, **values: Any) -> web.Response:
        return self._pages.render(request, template, stages=timeline.STAGES, **values)

    async def _waiting_for(self, visitor: Account, seen: Selection) -> Selection:
        awaited = await self._db.run(summary.awaited_teams, seen.repo_ids, TEAMS_ASKED)
        unclaimed = await self._db.run(
            summary.awaiting_any_maintainer, Selection(seen.repo_ids, seen.with_shadow), REPOS_ASKED
        )
        teams = await self._access_control.teams_of(visitor, awaited)
        maintained = await self._access_control.maintained_by(visitor, unclaimed)
        return replace(seen, waiting_for=visitor.login, teams=teams, maintained=maintained)

    async def _filtered(self, request: web.Request, address: Address, seen: Selection) -> Selection:
        """Apply the address's filters. Teams count only for the visitor, since others' teams are private."""
        awaited, author = (address[name].removeprefix("@") for name in ("waiting_for", "author"))
        chosen, visitor = replace(seen, waiting_for=awaited, author=author), self._pages.visitor(request)
        if visitor and visitor.login.lower() == awaited.lower():
            return await self._waiting_for(visitor, chosen)
        return chosen

    async def home(self, request: web.Request) -> web.Response:
        visitor, address = self._pages.visitor(request), Address(request, "name", "page")
        view = await self._access_control.view(visitor)
        every = Selection(view.repos, view.member_of)
        theirs = await self._waiting_for(visitor, every) if visitor else None
        home = await self._db.run(pulls.home, every, theirs)
        named = [repo for repo in view.repos.values() if address["name"].lower() in repo.name.lower()]
        named.sort(key=lambda repo: (-home.tally.get(repo.id, Counter()).total(), repo.name.lower()))
        page = Page.of(address.number("page"), len(named), REPOS_A_PAGE)
        values = vars(home) | {"view": view, "repos": view.repos, "access": None, "address": address}
        return self._render(
            request, "home.html", listed=page.cut_from(named), paging=Paging.of(address, page), **values
        )

    async def queue(self, request: web.Request) -> web.Response:
        view = await self._access_control.view(self._pages.visitor(request))
        address = Address(request, *_FILTERS)
        chosen = await self._filtered(request, address, Selection(view.repos, view.member_of))
        found = await self._db.run(pulls.queue_page, chosen, address["stage"], address.number("page"))
        values = _listed(address, found)
        return self._render(
            request, "queue.html", view=view, repos=view.repos, access=None, over=[], **values
        )

    async def repo(self, request: web.Request) -> web.Response:
        access, address = (
            await repo_access(request, self._pages, self._access_control),
            Address(request, *_FILTERS),
        )
        repos = {access.repo.id: access.repo}
        chosen = await self._filtered(request, address, Selection(repos, repos if access.member else ()))
        unfiltered = not any(address[name] for name in _FILTERS)
        found = await self._db.run(
            pulls.repo_page, access, chosen, address["stage"], address.number("page"), with_closed=unfiltered
        )
        values = _listed(address, found.queue) | vars(found.heading)
        return self._render(request, "queue.html", repos=repos, over=found.recently_closed, **values)

    async def pull(self, request: web.Request) -> web.Response:
        access, number = (
            await repo_access(request, self._pages, self._access_control),
            int(request.match_info["number"]),
        )
        if (found := await self._db.run(pulls.pull_page, access, number)) is None:
            raise self._pages.not_found(request)
        return self._render(
            request,
            "pull.html",
            line=found.line,
            reasons=found.reasons,
            grants=found.grants,
            runs=[(run, *timeline.run_state(run), describe(run)[0]) for run in found.runs],
            entries=found.entries,
            rule_file=RULE_FILE,
            grant_names=timeline.GRANTS,
            grant_sources=timeline.SOURCES,
            **vars(found.heading),
        )


def routes(db: Database, pages: Pages, access_control: AccessControl) -> list[web.RouteDef]:
    queue, guarded = _QueuePages(db, pages, access_control), pages.guarded
    return [
        web.get("/", guarded(queue.home)),
        web.get("/queue", guarded(queue.queue)),
        web.get(REPO_PATH, guarded(queue.repo)),
        web.get(REPO_PATH + "/pulls/{number:[0-9]{1,9}}", guarded(queue.pull)),
    ]
