"""/admin: failing work, pauses, replicas and the audit trail."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import get_args

from aiohttp import web

from bot.config.settings.environment import Settings
from bot.model.controls import Part, Target
from bot.model.people import Account
from bot.service.controls import failing_work, pauses, targets
from bot.service.dashboard import admin as admin_queries
from bot.service.dashboard.access import Access, AccessControl
from bot.service.dashboard.access_cache import Freshness
from bot.service.runs.loop import UNSHARED
from bot.service.runtime.context import Clock
from bot.service.runtime.wakeup import Wakeup
from bot.store import work_queue
from bot.store.database import Database
from bot.web.dashboard.addresses import REPO_PATH, Address, repo_name
from bot.web.pages import Handler, Pages

_DONE = {
    "retry": "The work is due again.",
    "pause": "Paused.",
    "resume": "Resumed.",
    "nothing": "Nothing was changed: it was so already.",
}
_Change = Callable[[Mapping[str, str], Account], Awaitable[bool]]


class _BadForm(ValueError):
    pass


def _number(form: Mapping[str, str], name: str, digits: int) -> int:
    if not re.fullmatch(f"[0-9]{{1,{digits}}}", text := form.get(name, "")):
        raise _BadForm(f"`{name}` must be a number")
    return int(text)


def _target(form: Mapping[str, str]) -> Target:
    """Read what to pause or resume. The field `what` is a part's name, or `pool:NAME`.

    Every repository is `repo=0` and every pool is `pool:`. A field that is left out never means all.
    """
    name, colon, pool = form.get("what", "").partition(":")
    parts: tuple[Part, ...] = get_args(Part)
    part = next((part for part in parts if part == name), None)
    if part is None or not pool.isprintable() or (part == "pool" and not colon):
        raise _BadForm("choose what to pause or resume")
    if not form.get("repo") and part != "pool":
        raise _BadForm("choose a repository")
    return Target(part, _number(form, "repo", 18) if form.get("repo") else 0, pool)


class _AdminPages:
    def __init__(
        self,
        db: Database,
        settings: Settings,
        pages: Pages,
        access_control: AccessControl,
        clock: Clock,
        wake_workers: Wakeup,
    ) -> None:
        self._db = db
        self._settings = settings
        self._clock = clock
        self._wake_workers = wake_workers
        self._pages, self._access_control = pages, access_control

    def for_admins(self, handler: Callable[[web.Request, Account], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            visitor, posted = self._pages.visitor(request), request.method == "POST"
            if posted and visitor is None:
                # Without a session this raises the page that says that nothing was changed.
                await self._pages.form(request)
            freshness = Freshness.NOW if posted else Freshness.RECENT
            if visitor is None or not await self._access_control.is_admin(visitor, freshness, strict=True):
                raise self._pages.not_found(request)
            return await handler(request, visitor)

        return self._pages.guarded(handle)

    async def overview(
        self, request: web.Request, _admin: Account, mistake: str = "", typed: Mapping[str, str] | None = None
    ) -> web.Response:
        """Show the page. `typed` is a pause that was not made, which its form shows again."""
        draft = self._pages.drafts.read(request, "/admin/pause")
        found = await self._db.run(admin_queries.overview)
        unshared = len(found.replicas) > 1 and not self._settings.storage_url
        response = self._pages.render(
            request,
            "admin.html",
            400 if mistake else 200,
            done=_DONE.get(request.query.get("done", "")),
            mistake=mistake,
            typed=typed or draft,
            warning=UNSHARED if unshared else "",
            **vars(found),
        )
        if draft:
            self._pages.drafts.drop(request, response)
        return response

    async def back(self, _request: web.Request) -> web.Response:
        """Redirect a GET of a button's address, where a browser is left after a mistake or a sign-in."""
        raise self._pages.redirect("/admin")

    async def _trail(self, request: web.Request, access: Access | None) -> web.Response:
        address = Address(request, "show", "before")
        found = await self._db.run(
            admin_queries.audit_page, address["show"], address.number("before"), access
        )
        return self._pages.render(
            request,
            "audit.html",
            entries=found.entries,
            older=address.link(before=found.entries[-1].serial) if found.has_older else None,
            newest=address.link() if address["before"] else None,
            names=found.names,
            filters=found.filters,
            address=address,
            **(vars(found.heading) if found.heading else {"access": None}),
        )

    async def trail(self, request: web.Request, _admin: Account) -> web.Response:
        return await self._trail(request, None)

    async def repo_trail(self, request: web.Request) -> web.Response:
        visitor = self._pages.visitor(request)
        access = await self._access_control.named(repo_name(request), visitor, members_only=True)
        if not (access and access.manager):
            raise self._pages.not_found(request)
        return await self._trail(request, access)

    def button(self, name: str, change: _Change) -> web.RouteDef:
        async def press(request: web.Request, admin: Account) -> web.Response:
            form = await self._pages.form(request)
            try:
                changed = await change(form, admin)
            except (_BadForm, pauses.BadPause) as mistake:
                return await self.overview(request, admin, str(mistake), form if name == "pause" else None)
            self._wake_workers()
            raise self._pages.redirect(f"/admin?done={name if changed else 'nothing'}")

        return web.post(f"/admin/{name}", self.for_admins(press))

    async def retry(self, form: Mapping[str, str], admin: Account) -> bool:
        if (kind := next((kind for kind in work_queue.KINDS if kind == form.get("kind")), None)) is None:
            raise _BadForm("there is no such kind of work")
        key = work_queue.Key(kind, _number(form, "repo", 18), _number(form, "pull", 9))
        return await self._db.run(
            failing_work.retry, key, actor=admin.login, actor_id=admin.id, now=self._clock()
        )

    async def pause(self, form: Mapping[str, str], admin: Account) -> bool:
        reason, now = form.get("reason", ""), self._clock()
        return await self._db.run(targets.pause_known, _target(form), admin, reason, now)

    async def resume(self, form: Mapping[str, str], admin: Account) -> bool:
        target, now = _target(form), self._clock()
        return await self._db.run(
            pauses.switch, target, paused=False, actor=admin.login, actor_id=admin.id, now=now
        )


def routes(
    db: Database,
    settings: Settings,
    pages: Pages,
    access_control: AccessControl,
    clock: Clock,
    wake_workers: Wakeup,
) -> list[web.RouteDef]:
    admin = _AdminPages(db, settings, pages, access_control, clock, wake_workers)
    return [
        web.get("/admin", admin.for_admins(admin.overview)),
        web.get("/admin/audit", admin.for_admins(admin.trail)),
        web.get(f"{REPO_PATH}/audit", pages.guarded(admin.repo_trail)),
        web.get("/admin/{button:retry|pause|resume}", admin.back),
        admin.button("retry", admin.retry),
        admin.button("pause", admin.pause),
        admin.button("resume", admin.resume),
    ]
