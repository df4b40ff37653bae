"""/shadow: the reports of shadow mode, which only a repository's members may read."""

from aiohttp import web

from bot.config.rules.features import SUMMARIES
from bot.model.modes import FEATURES
from bot.service.controls import mode_store
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.shadow import shadow_page
from bot.service.shadow.report import outcome_of
from bot.store.database import Database
from bot.text import shadow as text
from bot.web.dashboard.addresses import Address, Paging, repo_name
from bot.web.pages import Pages


def routes(db: Database, pages: Pages, access_control: AccessControl) -> list[web.RouteDef]:

    async def index(request: web.Request) -> web.Response:
        not_live = {id: one for id, one in (await db.run(mode_store.every)).items() if one.held}
        view = await access_control.view(pages.visitor(request), also=not_live)
        listed = [(view.repos[id], modes) for id, modes in not_live.items() if id in view.member_of]
        listed.sort(key=lambda one: (not one[1].pending, one[1].is_off, one[0].name.lower()))
        return pages.render(request, "shadows.html", view=view, listed=listed, admin=view.admin, text=text)

    async def one_repo(request: web.Request) -> web.Response:
        if not (
            access := await access_control.named(
                repo_name(request), pages.visitor(request), members_only=True
            )
        ):
            raise pages.not_found(request)
        address = Address(request, "feature", "show", "page")
        feature = address["feature"] if address["feature"] in FEATURES else ""
        only_differences = address["show"] == "differences"
        found = await db.run(shadow_page, access, feature, only_differences, address.number("page"))
        preview = found.preview
        return pages.render(
            request,
            "shadow.html",
            address=address,
            summaries=SUMMARIES,
            text=text,
            report=found.report,
            differing=sum(outcome_of(seen.comparisons) == "differs" for seen in found.report.pulls),
            feature=feature,
            listed=found.listed,
            paging=Paging.of(address, found.page),
            preview=preview,
            first_writes=preview and text.totals(step for some in preview.steps.values() for step in some),
            **vars(found.heading),
        )

    return [
        web.get("/shadow", pages.guarded(index)),
        web.get("/shadow/{owner}/{repo}", pages.guarded(one_repo)),
    ]
