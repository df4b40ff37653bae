"""Every kind of work, with its handler and its slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bot.jobs.dispatch import Runners
from bot.service.app.land_and_sync import land_and_sync
from bot.service.app.retention import prune
from bot.service.checks import withdrawals
from bot.service.controls.modes import within_modes
from bot.service.notifications.worker import notify
from bot.service.reconcile import sweep
from bot.service.reconcile.branch import reconcile_branch
from bot.service.reconcile.over_limit import within_limits
from bot.service.reconcile.paused import within_pauses
from bot.service.reconcile.pull import reconcile
from bot.service.runs.loop import RunLoop
from bot.service.runtime.context import Service
from bot.service.runtime.workers import Handler
from bot.service.webhooks.catch_up import catch_up_deliveries
from bot.store.queue import Key, Kind

# What no event starts. Each says itself when it is due again.
DUE_AT_START = (Key("installations"), Key("catch_up"), Key("runs"), Key("notify"), Key("prune"))


@dataclass(frozen=True)
class WorkerPool:
    handlers: Mapping[Kind, Handler]
    slots: int


def _worker_pools(service: Service, runners: Runners) -> list[WorkerPool]:
    """Each has its own slots, so a slow mirror or a sweep never delays a label."""
    return [
        WorkerPool({"pull": within_limits(reconcile)}, service.config.workers),
        WorkerPool(
            {
                "installations": sweep.sweep_installations,
                "sweep": sweep.sweep_repo,
                "pushed": sweep.after_push,
            },
            3,
        ),
        WorkerPool({"catch_up": catch_up_deliveries}, 1),
        WorkerPool({"branch": reconcile_branch}, 2),
        WorkerPool({"prune": prune}, 1),
        WorkerPool({"notify": notify}, 1),
        WorkerPool({"land": land_and_sync}, 4),
        WorkerPool({"runs": RunLoop(service, runners)}, 1),
    ]


def _guarded(kind: Kind, handler: Handler) -> Handler:
    while_off = withdrawals.WHILE_OFF.get(kind)
    return within_modes(within_pauses(handler), within_pauses(while_off) if while_off else None)


def worker_pools(service: Service, runners: Runners) -> list[WorkerPool]:
    return [
        replace(duty, handlers={kind: _guarded(kind, one) for kind, one in duty.handlers.items()})
        for duty in _worker_pools(service, runners)
    ]
