"""Lists every kind of work, with its handler and its number of worker slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from bot.jobs.dispatch import Runners
from bot.service.app.controls import within_controls
from bot.service.app.land_and_sync import land_and_sync
from bot.service.app.retention import prune
from bot.service.app.service import Service
from bot.service.checks import withdrawals
from bot.service.culprits.worker import hunt_culprits
from bot.service.landing import github_queue
from bot.service.notifications.worker import notify
from bot.service.reconcile import paused, sweep
from bot.service.reconcile.branch import reconcile_branch
from bot.service.reconcile.over_limit import within_limits
from bot.service.reconcile.pull import LabelCache, reconcile
from bot.service.runs.loop import RunLoop
from bot.service.runtime.workers import Handler
from bot.service.webhooks.catch_up import catch_up_deliveries
from bot.store.work_queue import Key, Kind

# The work that no event starts. Each handler returns when it is due again.
DUE_AT_START = (Key("installations"), Key("catch_up"), Key("runs"), Key("notify"), Key("prune"))


@dataclass(frozen=True)
class WorkerPool:
    handlers: Mapping[Kind, Handler]
    slots: int


def plain_pools(service: Service, runners: Runners) -> list[WorkerPool]:
    """List the handlers, without the modes and pauses around them.

    Each pool has its own slots, so a slow mirror or a sweep never delays a label.
    """
    db, config, app, clock = service.db, service.config, service.app, service.now
    contexts, modes = service.contexts, service.mode_control
    pull = within_limits(
        db, contexts, modes, clock, partial(reconcile, db, contexts, service.sources, clock, LabelCache())
    )
    sweeps: dict[Kind, Handler] = {
        "installations": partial(sweep.sweep_installations, db, config, app, clock),
        "sweep": partial(sweep.sweep_repo, db, app, contexts, service.offered),
        "pushed": partial(sweep.after_push, db, config, contexts, service.offered),
    }
    catch_up = partial(catch_up_deliveries, db, config, app, clock, service.wake_workers)
    branch = partial(reconcile_branch, db, contexts, modes, service.memberships)
    notifications = partial(notify, db, config, service.settings, app, contexts, modes, clock)
    land = partial(land_and_sync, db, contexts, modes, service.sources)
    runs = RunLoop(db, config, service.replica, contexts, modes, clock, service.wake_workers, runners)
    return [
        WorkerPool({"pull": pull}, config.workers),
        WorkerPool(sweeps, 3),
        WorkerPool({"catch_up": catch_up}, 1),
        WorkerPool(
            {
                "branch": branch,
                "culprits": partial(hunt_culprits, db, contexts, modes, clock, service.wake_workers),
            },
            2,
        ),
        WorkerPool({"prune": partial(prune, db, config, clock)}, 1),
        WorkerPool({"notify": notifications}, 1),
        WorkerPool({"land": land}, 4),
        WorkerPool({"runs": runs}, 1),
    ]


def controlled(service: Service, kind: Kind, handler: Handler) -> Handler:
    """Wrap a handler in the modes and pauses."""
    # All that is done for a repository whose features are all off: what the bot gave is withdrawn, once.
    while_off: dict[Kind, Handler] = {
        "sweep": partial(withdrawals.sweep_while_off, service.db),
        "pull": partial(withdrawals.withdraw_while_off, service.db, service.contexts),
        "land": partial(github_queue.leave_while_off, service.db, service.contexts),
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
