"""/merge-queues and /repos/OWNER/NAME/merge-queue: each queue's line, candidates, runs and chip-hours."""

from typing import Any

from aiohttp import web

from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.merge_queues import overview, repo_page
from bot.service.queue.views import RECENT
from bot.service.runtime.context import Clock
from bot.store.database import Database
from bot.text.queue import places as queue_places
from bot.text.queue.members import trouble
from bot.text.timeline import run_state
from bot.web.dashboard.addresses import REPO_PATH, Address, Paging, repo_access
from bot.web.pages import Pages, static

_WORDS: dict[str, Any] = {
    "states": queue_places.STATES,
    "purposes": queue_places.PURPOSES,
    "estimate": queue_places.estimate,
    "shadow_note": queue_places.IN_SHADOW,
    "trouble": trouble,
    "run_state": run_state,
    "days": RECENT.days,
}


def routes(db: Database, pages: Pages, access_control: AccessControl, clock: Clock) -> list[web.RouteDef]:

    async def every(request: web.Request) -> web.Response:
        view, address = await access_control.view(pages.visitor(request)), Address(request, "page")
        queues, page = await db.run(overview, view, address.number("page"), clock())
        paging = Paging.of(address, page)
        return pages.render(request, "merge_queues.html", view=view, queues=queues, paging=paging, **_WORDS)

    async def of_repo(request: web.Request) -> web.Response:
        access, address = await repo_access(request, pages, access_control), Address(request, "page")
        queues, page, heading = await db.run(repo_page, access, address.number("page"), clock())
        values = vars(heading) | _WORDS | {"queues": queues, "paging": Paging.of(address, page)}
        return pages.render(request, "merge_queue.html", **values)

    return [
        web.get("/merge-queues", pages.guarded(every)),
        web.get(f"{REPO_PATH}/merge-queue", pages.guarded(of_repo)),
        static("merge_queue.css"),
    ]
