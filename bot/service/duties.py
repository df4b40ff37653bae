"""Every kind of work, with its handler and its slots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bot.jobs.dispatch import Runners
from bot.service import landing, sweep, withdrawals
from bot.service.branch import tend_branch
from bot.service.catch_up import catch_up_deliveries
from bot.service.context import Service
from bot.service.modes import within_modes
from bot.service.notify import notify
from bot.service.over_limit import within_limits
from bot.service.paused_work import within_pauses
from bot.service.pruning import prune
from bot.service.reconcile import reconcile
from bot.service.runs import RunLoop
from bot.service.workers import Handler
from bot.store.queue import Key, Kind

# What no event starts. Each says itself when it is due again.
DUE_AT_START = (Key("installations"), Key("catch_up"), Key("runs"), Key("notify"), Key("prune"))


@dataclass(frozen=True)
class Duty:
    handlers: Mapping[Kind, Handler]
    slots: int


def _duties(service: Service, runners: Runners) -> list[Duty]:
    """Each has its own slots, so a slow mirror or a sweep never delays a label."""
    return [
        Duty({"pull": within_limits(reconcile)}, service.config.workers),
        Duty(
            {
                "installations": sweep.sweep_installations,
                "sweep": sweep.sweep_repo,
                "pushed": sweep.after_push,
            },
            3,
        ),
        Duty({"catch_up": catch_up_deliveries}, 1),
        Duty({"branch": tend_branch}, 2),
        Duty({"prune": prune}, 1),
        Duty({"notify": notify}, 1),
        Duty({"land": landing.land}, 4),
        Duty({"runs": RunLoop(service, runners)}, 1),
    ]


def _guarded(kind: Kind, handler: Handler) -> Handler:
    while_off = withdrawals.WHILE_OFF.get(kind)
    return within_modes(within_pauses(handler), within_pauses(while_off) if while_off else None)


def duties(service: Service, runners: Runners) -> list[Duty]:
    return [
        replace(duty, handlers={kind: _guarded(kind, one) for kind, one in duty.handlers.items()})
        for duty in _duties(service, runners)
    ]
