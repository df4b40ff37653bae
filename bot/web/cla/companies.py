"""/cla/ID/companies/KEY: where a company's managers keep its list."""

import secrets
from collections.abc import Mapping
from typing import Literal

from aiohttp import web

from bot.config.server.agreements import Company, is_open_to_all
from bot.config.server.schema import ServerConfig
from bot.github.app import App
from bot.github.errors import GitHubError
from bot.model.cla import Agreement, ListChange, Listing, ListingKind
from bot.model.people import Account
from bot.service.cla import companies
from bot.service.cla.companies import LIMITS, NotListable, listing_for
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database
from bot.web.pages import Pages

SHOWN_CHANGES = 30


class _CompanyPage:
    """One request from one of the company's managers."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        app: App,
        members_app: App,
        agreements: Mapping[str, Agreement],
        pages: Pages,
        clock: Clock,
        wake_workers: Wakeup,
        request: web.Request,
        company: Company,
        manager: Account,
    ) -> None:
        self._db = db
        self._config = config
        self._app = app
        self._members_app = members_app
        self._agreements = agreements
        self._clock = clock
        self._wake_workers = wake_workers
        self._pages = pages
        self._request = request
        self._company = company
        self._manager = manager
        self._key = (request.match_info["id"], request.match_info["company"])

    async def show(
        self, status: int = 200, mistake: str = "", kind: str = "", typed: str = ""
    ) -> web.Response:
        past = await self._db.run(companies.history_of, *self._key)
        if draft := {} if mistake else self._pages.drafts.read(self._request, self._request.path):
            kind, typed = draft.get("kind", ""), draft.get("name", "")
            mistake = f"Nothing was {'removed' if 'remove' in draft else 'added'} yet. Send it again."
        response = self._pages.render(
            self._request,
            "company.html",
            status,
            agreement=self._agreements[self._key[0]],
            company=self._company,
            listed=sorted(
                companies.current(past), key=lambda one: (one.listing.kind, one.listing.name.lower())
            ),
            recent=past[: -SHOWN_CHANGES - 1 : -1],
            mistake=mistake,
            kind=kind,
            typed=typed,
            is_open_to_all=is_open_to_all,
        )
        if draft:
            self._pages.drafts.drop(self._request, response)
        return response

    async def _record(self, action: Literal["add", "remove"], listing: Listing) -> None:
        change = ListChange(secrets.token_hex(16), action, listing, self._manager, self._clock())
        await self._db.run(companies.record, change)
        self._wake_workers()

    async def _add(self, past: list[ListChange], kind: ListingKind, typed: str) -> None:
        companies.check_limits(past, kind, self._clock())
        listing = await listing_for(
            self._db, self._config, self._app, self._members_app, *self._key, kind, typed, self._manager
        )
        await self._record("add", listing)

    async def change(self, form: Mapping[str, str]) -> web.Response:
        past = await self._db.run(companies.history_of, *self._key)
        if "remove" in form:
            # The button may be from an older page, since when its subject was removed and added again.
            if (added := next((one for one in past if one.id == form["remove"]), None)) is None:
                return await self.show(409, "Nothing was removed: that entry is not on this list.")
            await self._record("remove", added.listing)
        else:
            kind, typed = next((one for one in LIMITS if one == form.get("kind")), None), form.get("name", "")
            try:
                if kind is None:
                    raise NotListable("Choose an account, a team or a domain.")
                await self._add(past, kind, typed)
            except NotListable as refusal:
                return await self.show(422, str(refusal), kind or "", typed[:300])
            except GitHubError:
                said = "Nothing was added, as GitHub cannot be reached. Try again in a minute."
                return await self.show(503, said, kind or "", typed[:300])
        raise self._pages.redirect(self._request.rel_url.raw_path)


def routes(
    db: Database,
    config: ServerConfig,
    app: App,
    members_app: App,
    agreements: Mapping[str, Agreement],
    pages: Pages,
    clock: Clock,
    wake_workers: Wakeup,
) -> list[web.RouteDef]:

    async def handle(request: web.Request) -> web.Response:
        # The form comes first: a browser would not follow it to GitHub's sign-in, and would say nothing.
        form = await pages.form(request) if request.method == "POST" else None
        visitor = pages.require_visitor(request)
        settings = config.agreements.get(request.match_info["id"])
        company = settings.companies.get(request.match_info["company"]) if settings else None
        # The same answer either way, as which companies have signed is not public.
        if company is None or visitor.id not in company.managers:
            said = f"If you should, ask the project to name your account's id, {visitor.id}, as a manager."
            return pages.message(request, 404, "You manage no such company", said)
        page = _CompanyPage(
            db, config, app, members_app, agreements, pages, clock, wake_workers, request, company, visitor
        )
        return await (page.show() if form is None else page.change(form))

    path = "/cla/{id}/companies/{company}"
    return [web.get(path, pages.guarded(handle)), web.post(path, pages.guarded(handle))]
