"""What the mirrors' page shows. Only admins see how far exports lag, and why something was refused."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.model.controls import Pauses
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.model.pulls import Repo
from bot.service.controls import mode_store, pauses
from bot.service.dashboard.access import View
from bot.service.sync import store as sync_store


def _public_fault(fault: Fault | None) -> Fault | None:
    if fault is None:
        return None
    kind = "drift" if fault.kind == "drift" else "error" if fault.cuts_off else ""
    return replace(fault, kind=kind, detail="")


def _is_known_outside(status: MirrorStatus, repo: Repo) -> bool:
    """Whether the branch's name is public. Until its first export, it is only a private setting."""
    return status.branch in ("", repo.default_branch) or bool(
        status.outward.ok_at or status.outward.carried_at
    )


def _public(status: MirrorStatus) -> MirrorStatus:
    """Copy only the fields that anyone may see, so that a field added later stays private."""
    outward, inward = status.outward, status.inward
    return MirrorStatus(
        status.repo_id,
        status.branch,
        status.checked_at,
        Flow(carried_at=outward.carried_at, fault=_public_fault(outward.fault)),
        Flow(inward.behind, inward.behind_since, None, inward.carried_at, _public_fault(inward.fault)),
    )


def visible_mirrors(connection: Connection, view: View) -> tuple[list[MirrorStatus], Pauses]:
    """Read the mirrors' statuses as this visitor may see them, and the pauses in force."""
    found = [one for one in sync_store.all_statuses(connection) if one.repo_id in view.repos]
    if not view.admin:
        found = [
            _public(one)
            for one in found
            if mode_store.find(connection, one.repo_id).is_live("mirror")
            and _is_known_outside(one, view.repos[one.repo_id])
        ]
    return found, pauses.read(connection)
