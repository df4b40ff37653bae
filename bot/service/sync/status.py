"""Updates each mirrored branch's status after a sync."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import Connection

from bot.mirror import Mirror, MirrorError
from bot.model.mirror import MirrorLag
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.service.pulls import landings
from bot.service.runtime.logs import redact
from bot.service.sync import store as sync_store
from bot.service.sync.errors import SyncStep
from bot.service.sync.lookup import Mirrored
from bot.store import audit

UNUSABLE = ""
"""The branch under which a fault of the whole mirror is stored."""


@dataclass
class SyncResult:
    """What one sync did in one direction."""

    step: SyncStep = field(default_factory=SyncStep)
    carried: bool = False
    """Whether any commit reached the other side."""
    tried: bool = False
    """False if it had nothing to do, or was not to push."""


def _fault(step: SyncStep, before: Fault | None, now: datetime) -> Fault | None:
    if not step.kind:
        # A step that a pause stopped does not show that the fault is gone.
        return before if step.reason else None
    # One fault often turns into another and keeps its start time. Only drift and a leak start a new one.
    goes_on = before and (before.kind == step.kind or not {before.kind, step.kind} & {"drift", "leak"})
    since = before.since if before and goes_on else now
    return Fault(step.kind, audit.storable(step.reason), audit.storable(redact(step.detail)), since)


def _flow(before: Flow, result: SyncResult, lag: MirrorLag | None, now: datetime) -> Flow:
    return Flow(
        lag.commits if lag else before.behind,
        lag.since if lag else before.behind_since,
        now if result.tried and not result.step.reason else before.ok_at,
        now if result.carried else before.carried_at,
        _fault(result.step, before.fault, now),
    )


def stored(connection: Connection, repo_id: int, branch: str, now: datetime) -> MirrorStatus:
    """The branch's stored status, or an empty one."""
    found = (one for one in sync_store.statuses_of(connection, repo_id) if one.branch == branch)
    return next(found, MirrorStatus(repo_id, branch, now))


def _with_landings(connection: Connection, repo_id: int, branch: str, lag: MirrorLag) -> MirrorLag:
    found = landings.in_state(connection, repo_id, ["wanted", "started", "in_review"])
    # Time in the merge queue is not the mirror's lag.
    waiting = [(number, one) for number, one in found if not (one.ticket and one.state == "wanted")]
    dates = [landing.at for _, landing in waiting if landing.base == branch]
    return MirrorLag(lag.commits + len(dates), min(filter(None, [lag.since, *dates]), default=None))


async def record(
    mirrored: Mirrored, branch: str, outward: SyncResult, inward: SyncResult, pending: SyncStep | None = None
) -> None:
    """Store a branch's status after a sync. `pending` is None if the pending changes were not synced."""
    repo_id = mirrored.repo.id
    main = outward if mirrored.imports else inward
    lags: tuple[MirrorLag | None, MirrorLag | None] = (MirrorLag(), MirrorLag())
    # What waits in a pull request is still behind, although the sync succeeded.
    destination = mirrored.config.export_to if mirrored.imports else mirrored.config.import_to
    if main.step.reason or not main.tried or destination != "branch":
        lags = (None, None)
        with suppress(MirrorError):
            lags = await mirrored.as_fetched.run(branch, Mirror.lag)

    def store(connection: Connection) -> None:
        now, (out_lag, in_lag) = mirrored.context.now(), lags
        before = stored(connection, repo_id, branch, now)
        if mirrored.imports:
            in_lag = _with_landings(connection, repo_id, branch, in_lag or MirrorLag())
        status = replace(
            before,
            checked_at=now,
            outward=_flow(before.outward, outward, out_lag, now),
            inward=_flow(before.inward, inward, in_lag, now),
            pending=_fault(pending, before.pending, now) if pending else before.pending,
        )
        sync_store.put_status(connection, status)

    await mirrored.context.db.run(store)


def note_unusable(connection: Connection, repo_id: int, step: SyncStep, now: datetime) -> None:
    """Store why the whole mirror cannot be used. Its branches keep their last status."""
    before = stored(connection, repo_id, UNUSABLE, now)
    flow = Flow(fault=_fault(step, before.outward.fault, now))
    sync_store.put_status(connection, MirrorStatus(repo_id, UNUSABLE, now, flow))
