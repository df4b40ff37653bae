"""/repos/OWNER/NAME/tests: the flaky tests, the quarantines, and each test's history."""

from aiohttp import web

from bot.policy.runs.flakes import HEALTHY_AFTER
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.flakes import PAGE_SIZE, flakes_page, history_page
from bot.service.dashboard.paging import Page
from bot.service.runtime.context import Clock
from bot.store.database import Database
from bot.web.dashboard.addresses import REPO_PATH, Address, Paging, repo_access
from bot.web.pages import Pages


def routes(db: Database, pages: Pages, access_control: AccessControl, clock: Clock) -> list[web.RouteDef]:
    async def ranking(request: web.Request) -> web.Response:
        address = Address(request, "q", "by", "page")
        by_waste = address["by"] == "waste"
        found = await flakes_page(
            db,
            await repo_access(request, pages, access_control),
            clock(),
            address["q"],
            by_waste,
            address.number("page"),
        )
        return pages.render(
            request,
            "flakes.html",
            found=found,
            address=address,
            by_waste=by_waste,
            paging=Paging.of(address, found.page),
            healthy_after=HEALTHY_AFTER,
            **vars(found.heading),
        )

    async def history(request: web.Request) -> web.Response:
        access = await repo_access(request, pages, access_control)
        job, test = (request.query.get(name, "") for name in ("job", "test"))
        if not (test and job.isprintable()):
            raise pages.not_found(request)
        found = await history_page(db, access, clock(), job, test)
        page = Page.of(Address(request, "page").number("page"), len(found.results), PAGE_SIZE)
        return pages.render(
            request,
            "flake_history.html",
            found=found,
            job=job,
            test=test,
            page=page,
            shown=page.cut_from(found.results[::-1]),
            healthy_after=HEALTHY_AFTER,
            **vars(found.heading),
        )

    return [
        web.get(f"{REPO_PATH}/tests", pages.guarded(ranking)),
        web.get(f"{REPO_PATH}/tests/history", pages.guarded(history)),
    ]
