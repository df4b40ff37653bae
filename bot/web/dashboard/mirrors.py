"""/mirrors: the status of each mirror."""

from aiohttp import web

from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.mirrors import visible_mirrors
from bot.store.database import Database
from bot.web.pages import Pages


def routes(db: Database, pages: Pages, access_control: AccessControl) -> list[web.RouteDef]:

    async def show(request: web.Request) -> web.Response:
        view = await access_control.view(pages.visitor(request))
        mirrors, paused = await db.run(visible_mirrors, view)
        return pages.render(request, "mirrors.html", view=view, mirrors=mirrors, paused=paused)

    return [web.get("/mirrors", pages.guarded(show))]
