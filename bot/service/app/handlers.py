"""Every kind of work, with its handler and its slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from bot.jobs.dispatch import Runners
from bot.service.app.controls import within_controls
from bot.service.app.land_and_sync import land_and_sync
from bot.service.app.retention import prune
from bot.service.app.service import Service
from bot.service.checks import withdrawals
from bot.service.notifications.worker import notify
from bot.service.reconcile import paused, sweep
from bot.service.reconcile.branch import reconcile_branch
from bot.service.reconcile.over_limit import within_limits
from bot.service.reconcile.pull import LabelCache, reconcile
from bot.service.runs.loop import RunLoop
from bot.service.runtime.workers import Handler
from bot.service.webhooks.catch_up import catch_up_deliveries
from bot.store.queue import Key, Kind

# What no event starts. Each says itself when it is due again.
DUE_AT_START = (Key("installations"), Key("catch_up"), Key("runs"), Key("notify"), Key("prune"))


@dataclass(frozen=True)
class WorkerPool:
    handlers: Mapping[Kind, Handler]
    slots: int


def plain_pools(service: Service, runners: Runners) -> list[WorkerPool]:
    """List the handlers, without the modes and pauses around them.

    Each pool has its own slots, so a slow mirror or a sweep never delays a label.
    """
    pull = within_limits(
        service.db,
        service.contexts,
        service.mode_control,
        service.now,
        partial(reconcile, service.db, service.contexts, service.sources, service.now, LabelCache()),
    )
    sweeps: dict[Kind, Handler] = {
        "installations": partial(
            sweep.sweep_installations, service.db, service.config, service.app, service.now
        ),
        "sweep": partial(sweep.sweep_repo, service.db, service.app, service.contexts, service.offered),
        "pushed": partial(sweep.after_push, service.db, service.config, service.contexts, service.offered),
    }
    catch_up = partial(
        catch_up_deliveries, service.db, service.config, service.app, service.now, service.wake_workers
    )
    branch = partial(
        reconcile_branch, service.db, service.contexts, service.mode_control, service.memberships
    )
    notifications = partial(
        notify,
        service.db,
        service.config,
        service.settings,
        service.app,
        service.contexts,
        service.mode_control,
        service.now,
    )
    land = partial(land_and_sync, service.db, service.contexts, service.mode_control, service.sources)
    runs = RunLoop(
        service.db,
        service.config,
        service.replica,
        service.contexts,
        service.mode_control,
        service.now,
        service.wake_workers,
        runners,
    )
    return [
        WorkerPool({"pull": pull}, service.config.workers),
        WorkerPool(sweeps, 3),
        WorkerPool({"catch_up": catch_up}, 1),
        WorkerPool({"branch": branch}, 2),
        WorkerPool({"prune": partial(prune, service.db, service.config, service.now)}, 1),
        WorkerPool({"notify": notifications}, 1),
        WorkerPool({"land": land}, 4),
        WorkerPool({"runs": runs}, 1),
    ]


def controlled(service: Service, kind: Kind, handler: Handler) -> Handler:
    """Wrap a handler in the modes and pauses."""
    # All that is done for a repository whose features are all off: its passed checks are withdrawn, once.
    while_off: dict[Kind, Handler] = {
        "sweep": partial(withdrawals.sweep_while_off, service.db),
        "pull": partial(withdrawals.withdraw_while_off, service.db, service.contexts),
    }
    put_off = partial(
        paused.put_off, service.db, service.contexts, service.mode_control, service.wake_workers
    )
    return within_controls(service.db, service.mode_control, put_off, handler, while_off.get(kind))


def worker_pools(service: Service, runners: Runners) -> list[WorkerPool]:
    return [
        replace(pool, handlers={kind: controlled(service, kind, one) for kind, one in pool.handlers.items()})
        for pool in plain_pools(service, runners)
    ]
