"""How the mirrors stand. Lag on the way out, and why something was refused, are for admins alone."""

from dataclasses import replace

from aiohttp import web
from sqlalchemy import Connection

from bot.model.controls import Pauses
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.model.pulls import Repo
from bot.service.controls import mode_store, pauses
from bot.service.dashboard.access import AccessControl
from bot.service.runtime.context import Service
from bot.service.sync import store as sync_store
from bot.web.pages import Pages


def _public_fault(fault: Fault | None) -> Fault | None:
    return fault and replace(fault, kind="drift" if fault.kind == "drift" else "", detail="")


def _is_known_outside(status: MirrorStatus, repo: Repo) -> bool:
    """Until a branch has been exported, its name is one of the mirror's private settings."""
    return status.branch in ("", repo.default_branch) or bool(
        status.outward.ok_at or status.outward.carried_at
    )


def _public(status: MirrorStatus) -> MirrorStatus:
    """Built anew from what may be shown, so that a field added later stays out."""
    outward, inward = status.outward, status.inward
    return MirrorStatus(
        status.repo_id,
        status.branch,
        status.checked_at,
        Flow(carried_at=outward.carried_at, fault=_public_fault(outward.fault)),
        Flow(inward.behind, inward.behind_since, None, inward.carried_at, _public_fault(inward.fault)),
    )


def routes(service: Service) -> list[web.RouteDef]:
    pages, audience = Pages(service), AccessControl(service)

    async def show(request: web.Request) -> web.Response:
        view = await audience.view(pages.visitor(request))

        def read(connection: Connection) -> tuple[list[MirrorStatus], Pauses]:
            found = [one for one in sync_store.all_statuses(connection) if one.repo_id in view.repos]
            if not view.admin:
                found = [
                    _public(one)
                    for one in found
                    if mode_store.find(connection, one.repo_id).is_live("mirror")
                    and _is_known_outside(one, view.repos[one.repo_id])
                ]
            return found, pauses.read(connection)

        mirrors, paused = await service.db.run(read)
        return pages.render(request, "mirrors.html", view=view, mirrors=mirrors, paused=paused)

    return [web.get("/mirrors", pages.guarded(show))]
