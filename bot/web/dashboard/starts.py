"""/repos/OWNER/NAME/jobs: starting a job by hand, and stopping it, for those who may `/test`."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from bot.model.people import Account
from bot.policy.branches.manual import BadStart
from bot.service.dashboard.access import Access, AccessControl
from bot.service.dashboard.starts import StartRights, starts_page
from bot.service.runs import starts
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database
from bot.store.repos import KnownRepo
from bot.text.starts import NO_RIGHT
from bot.web.dashboard.addresses import REPO_PATH, repo_name
from bot.web.pages import Pages

REFRESH_SECONDS = 2
_INPUT = "input:"


@dataclass(frozen=True)
class _Visit:
    access: Access
    visitor: Account
    known: KnownRepo | None
    """The repository, if the visitor may start its jobs."""


@dataclass(frozen=True)
class _StartPages:
    db: Database
    pages: Pages
    access_control: AccessControl
    rights: StartRights
    clock: Clock
    wake_workers: Wakeup

    async def _visit(self, request: web.Request) -> _Visit:
        visitor = self.pages.visitor(request)
        access = await self.access_control.named(repo_name(request), visitor, members_only=True)
        if not (access and visitor):
            raise self.pages.not_found(request)
        return _Visit(access, visitor, await self.rights.open_to(access.repo.id, visitor))

    async def _render(
        self, request: web.Request, visit: _Visit, status: int, mistake: str, typed: Mapping[str, str]
    ) -> web.Response:
        found = await self.db.run(starts_page, visit.access)
        response = self.pages.render(
            request,
            "starts.html",
            status,
            page=found,
            may_start=visit.known is not None,
            mistake=mistake,
            typed=typed,
            token=secrets.token_hex(8),
            **vars(found.heading),
        )
        is_waiting = any(one.outcome is None for one in found.recent) and not found.heading.frozen
        if is_waiting and "started" in request.query:
            response.headers["Refresh"] = str(REFRESH_SECONDS)
        return response

    async def show(self, request: web.Request) -> web.Response:
        draft = self.pages.drafts.read(request, request.path)
        response = await self._render(request, await self._visit(request), 200, "", draft)
        self.pages.drafts.drop(request, response)
        return response

    async def press(self, request: web.Request) -> web.Response:
        form = await self.pages.form(request)
        visit = await self._visit(request)
        if visit.known is None:
            return await self._render(request, visit, 403, NO_RIGHT, {})
        here = f"/repos/{visit.access.repo.name}/jobs"
        if "cancel" in form:
            await self.db.run(starts.cancel, visit.known.id, form["cancel"], visit.visitor, self.clock())
            raise self.pages.redirect(here)
        inputs = {name.removeprefix(_INPUT): text for name, text in form.items() if name.startswith(_INPUT)}
        asked = starts.Asked(form.get("job", ""), form.get("ref", ""), inputs, form.get("token", ""))
        try:
            await self.db.run(starts.add, visit.known, asked, visit.visitor, self.clock())
        except (BadStart, starts.CannotStart) as mistake:
            return await self._render(request, visit, 400, str(mistake), form)
        self.wake_workers()
        raise self.pages.redirect(f"{here}?started=1")


def routes(
    db: Database,
    pages: Pages,
    access_control: AccessControl,
    rights: StartRights,
    clock: Clock,
    wake_workers: Wakeup,
) -> list[web.RouteDef]:
    own = _StartPages(db, pages, access_control, rights, clock, wake_workers)
    return [
        web.get(f"{REPO_PATH}/jobs", pages.guarded(own.show)),
        web.post(f"{REPO_PATH}/jobs", pages.guarded(own.press)),
    ]
