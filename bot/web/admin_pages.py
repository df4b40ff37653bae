"""Failed work, pauses, replicas and the audit trail."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

from aiohttp import web
from sqlalchemy import Connection

from bot.model.controls import EVERY_REPO, Part, Target
from bot.model.people import Account
from bot.service.controls import failing_work, pauses
from bot.service.dashboard import queries as page_queries
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.access_cache import Freshness
from bot.service.runs import store as run_store
from bot.service.runs.loop import UNSHARED
from bot.service.runtime.context import Service
from bot.store import audit, queue, replicas
from bot.web.listing import Address
from bot.web.pages import Handler, Pages
from bot.web.queue_pages import REPO_PATH, repo_heading, repo_name

SHOWN_FAILURES, ENTRIES_A_PAGE = 100, 50
_FILTERS = {
    "grants": ("grant", "revoke"),
    "overrides": ("override",),
    "syncs": ("import", "export", "merge"),
    "pauses": ("pause", "resume"),
}
# What a repository's own admins may read. Every pull request's page shows the same.
_OF_PULLS = ("grant", "revoke", "override", "merge")
_DONE = {
    "retry": "The work is due again.",
    "pause": "Paused.",
    "resume": "Resumed.",
    "nothing": "Nothing was changed: it was so already.",
}
_Change = Callable[[Connection, Mapping[str, str], Account], bool]


class _BadForm(ValueError):
    pass


def _number(form: Mapping[str, str], name: str, digits: int) -> int:
    if not re.fullmatch(f"[0-9]{{1,{digits}}}", text := form.get(name) or "0"):
        raise _BadForm(f"`{name}` must be a number")
    return int(text)


def _target(form: Mapping[str, str]) -> Target:
    """`what` is a part, or `pool:NAME`."""
    name, _, pool = form.get("what", "").partition(":")
    parts: tuple[Part, ...] = get_args(Part)
    part = next((part for part in parts if part == name), None)
    if part is None or not pool.isprintable():
        raise _BadForm("choose what to pause or resume")
    return Target(part, _number(form, "repo", 18), pool)


def _trail(connection: Connection, address: Address, repo_id: int | None, whole: bool) -> dict[str, Any]:
    filters = _FILTERS if whole else {name: _FILTERS[name] for name in ("grants", "overrides")}
    actions = filters.get(address["show"], () if whole else _OF_PULLS)
    chosen = None if repo_id is None else [repo_id]
    found = audit.page(
        connection, ENTRIES_A_PAGE + 1, address.number("before"), repo_ids=chosen, actions=actions
    )
    entries = [
        one if whole or one.action != "merge" else replace(one, detail="") for one in found[:ENTRIES_A_PAGE]
    ]
    return {
        "entries": entries,
        "older": address.link(before=entries[-1].serial) if len(found) > len(entries) else None,
        "newest": address.link() if address["before"] else None,
        "names": run_store.repo_names(connection),
        "filters": list(filters),
        "address": address,
    }


class _AdminPages:
    def __init__(self, service: Service) -> None:
        self._service, self._pages, self._audience = service, Pages(service), AccessControl(service)

    def for_admins(self, handler: Callable[[web.Request, Account], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            visitor = self._pages.visitor(request)
            freshness = Freshness.NOW if request.method == "POST" else Freshness.RECENT
            if visitor is None or not await self._audience.is_admin(visitor, freshness):
                raise self._pages.not_found(request)
            return await handler(request, visitor)

        return self._pages.guarded(handle)

    async def overview(self, request: web.Request, _admin: Account, mistake: str = "") -> web.Response:
        def read(connection: Connection) -> dict[str, Any]:
            backlog = queue.backlog(connection).items()
            states = ("due", "failing", "parked")
            return {
                "stuck": queue.failing(connection, SHOWN_FAILURES),
                "backlog": {
                    one: sum(count for (_, state), count in backlog if state == one) for one in states
                },
                "longest_wait": max(queue.oldest_due(connection).values(), default=0),
                "paused": pauses.read(connection).all,
                "replicas": replicas.live(connection),
                "names": run_store.repo_names(connection),
                "repos": sorted(page_queries.known_repos(connection), key=lambda one: one.name.lower()),
                "pools": pauses.pool_names(connection),
            }

        values, done = await self._service.db.run(read), _DONE.get(request.query.get("done", ""))
        unshared = len(values["replicas"]) > 1 and not self._service.settings.storage_url
        values["warning"] = UNSHARED if unshared else ""
        status = 400 if mistake else 200
        return self._pages.render(request, "admin.html", status, done=done, mistake=mistake, **values)

    async def back(self, _request: web.Request) -> web.Response:
        """A button's address is where a browser stands after a mistake, or after signing in anew."""
        raise self._pages.redirect("/admin")

    async def trail(self, request: web.Request, _admin: Account) -> web.Response:
        values = await self._service.db.run(_trail, Address(request, "show", "before"), None, True)
        return self._pages.render(request, "audit.html", access=None, **values)

    async def repo_trail(self, request: web.Request) -> web.Response:
        access = await self._audience.named(
            repo_name(request), self._pages.visitor(request), members_only=True
        )
        if not (access and access.manager):
            raise self._pages.not_found(request)

        def read(connection: Connection) -> dict[str, Any]:
            trail = _trail(connection, Address(request, "show", "before"), access.repo.id, access.admin)
            return trail | repo_heading(connection, access)

        return self._pages.render(request, "audit.html", **await self._service.db.run(read))

    def button(self, name: str, change: _Change) -> web.RouteDef:
        async def press(request: web.Request, admin: Account) -> web.Response:
            form = await self._pages.form(request)
            try:
                changed = await self._service.db.run(change, form, admin)
            except (_BadForm, pauses.BadPause) as mistake:
                return await self.overview(request, admin, str(mistake))
            self._service.wake_workers()
            raise self._pages.redirect(f"/admin?done={name if changed else 'nothing'}")

        return web.post(f"/admin/{name}", self.for_admins(press))

    def retry(self, connection: Connection, form: Mapping[str, str], admin: Account) -> bool:
        if (kind := next((kind for kind in queue.KINDS if kind == form.get("kind")), None)) is None:
            raise _BadForm("there is no such kind of work")
        key = queue.Key(kind, _number(form, "repo", 18), _number(form, "pull", 9))
        return failing_work.retry(
            connection, key, actor=admin.login, actor_id=admin.id, now=self._service.now()
        )

    def _switch(
        self, connection: Connection, target: Target, paused: bool, admin: Account, reason: str
    ) -> bool:
        now = self._service.now()
        return pauses.switch(
            connection, target, paused=paused, actor=admin.login, actor_id=admin.id, reason=reason, now=now
        )

    def pause(self, connection: Connection, form: Mapping[str, str], admin: Account) -> bool:
        target = _target(form)
        if target.repo_id != EVERY_REPO and target.repo_id not in run_store.repo_names(connection):
            raise _BadForm("there is no such repository")
        if target.pool and target.pool not in pauses.pool_names(connection):
            raise _BadForm("there is no such pool")
        return self._switch(connection, target, True, admin, form.get("reason", ""))

    def resume(self, connection: Connection, form: Mapping[str, str], admin: Account) -> bool:
        return self._switch(connection, _target(form), False, admin, "")


def routes(service: Service) -> list[web.RouteDef]:
    pages = _AdminPages(service)
    return [
        web.get("/admin", pages.for_admins(pages.overview)),
        web.get("/admin/audit", pages.for_admins(pages.trail)),
        web.get(f"{REPO_PATH}/audit", Pages(service).guarded(pages.repo_trail)),
        web.get("/admin/{button:retry|pause|resume}", pages.back),
        pages.button("retry", pages.retry),
        pages.button("pause", pages.pause),
        pages.button("resume", pages.resume),
    ]
