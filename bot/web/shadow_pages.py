"""The shadow's report, for a repository's members alone."""

from typing import Any

from aiohttp import web
from sqlalchemy import Connection

from bot.config.server.modes import SUMMARIES
from bot.model.modes import FEATURES
from bot.model.shadow import Observation
from bot.service.controls import mode_store
from bot.service.dashboard.access import Access, AccessControl
from bot.service.runtime.context import Service
from bot.service.shadow import go_live
from bot.service.shadow.report import outcome_of, report
from bot.store import repos
from bot.text import shadow as text
from bot.web.listing import Address, Paging
from bot.web.pages import Pages
from bot.web.queue_pages import repo_heading, repo_name

PULLS_A_PAGE = 20


def _concerns(seen: Observation, feature: str, only_differences: bool) -> bool:
    compared = [one for one in seen.comparisons if feature in ("", one.feature)]
    if only_differences:
        return any(one.outcome == "differs" for one in compared)
    return not feature or bool(compared) or any(deed.step.feature == feature for deed in seen.deeds)


def _read(connection: Connection, access: Access, address: Address) -> dict[str, Any]:
    found, known = report(connection, access.repo.id), repos.find(connection, access.repo.id)
    feature = address["feature"] if address["feature"] in FEATURES else ""
    listed = [
        seen
        for seen in (*found.pulls, *filter(None, [found.branch]))
        if _concerns(seen, feature, address["show"] == "differences")
    ]
    paging = Paging.of(address, len(listed), PULLS_A_PAGE)
    preview = go_live.preview(connection, known) if known and found.features else None
    return repo_heading(connection, access) | {
        "report": found,
        "differing": sum(outcome_of(seen.comparisons) == "differs" for seen in found.pulls),
        "feature": feature,
        "listed": listed[paging.skip :][: paging.size],
        "paging": paging,
        "preview": preview,
        "first_writes": preview and text.totals(step for some in preview.steps.values() for step in some),
    }


def routes(service: Service) -> list[web.RouteDef]:
    pages, audience = Pages(service), AccessControl(service)

    async def index(request: web.Request) -> web.Response:
        held = {id: one for id, one in (await service.db.run(mode_store.every)).items() if one.held}
        view = await audience.view(pages.visitor(request), also=held)
        listed = [(view.repos[id], standing) for id, standing in held.items() if id in view.member_of]
        listed.sort(key=lambda one: (not one[1].pending, one[1].is_off, one[0].name.lower()))
        return pages.render(request, "shadows.html", listed=listed, admin=view.admin, text=text)

    async def one_repo(request: web.Request) -> web.Response:
        if not (
            access := await audience.named(repo_name(request), pages.visitor(request), members_only=True)
        ):
            raise pages.not_found(request)
        address = Address(request, "feature", "show", "page")
        values = await service.db.run(_read, access, address)
        return pages.render(request, "shadow.html", address=address, summaries=SUMMARIES, text=text, **values)

    return [
        web.get("/shadow", pages.guarded(index)),
        web.get("/shadow/{owner}/{repo}", pages.guarded(one_repo)),
    ]
