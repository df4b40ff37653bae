"""Asks the scheduler which ready runs start now, and stores why the others wait."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.model.controls import Pauses
from bot.model.runs import Placement, Run
from bot.model.scheduling import Capacity, PoolRequest, Wait
from bot.policy.runs import scheduler
from bot.policy.runs.budgets import BudgetTracker, period
from bot.service.controls import pauses
from bot.service.controls.modes import ModeControl
from bot.service.runs import usage as run_usage
from bot.store.repos import KnownRepo
from bot.text.pauses import plain


@dataclass(frozen=True)
class Route:
    """Where a job goes, which follows from its repository and its definition."""

    placement: Placement
    rehearsal: Placement | None
    chips: int
    timeout: timedelta
    repeatable: bool
    has_parts: bool = False


@dataclass(frozen=True)
class AdmissionRequest:
    """A run that is ready to start, with what it asks of its pool."""

    run: Run
    known: KnownRepo
    placement: Placement
    pool_request: PoolRequest

    @classmethod
    def of(cls, run: Run, known: KnownRepo, route: Route) -> "AdmissionRequest":
        rehearsal = None if run.is_rehearsed else route.rehearsal
        placement, author = rehearsal or route.placement, run.request.author
        pool_request = PoolRequest(
            id=run.request.id,
            pool=placement.pool,
            chips=0 if rehearsal else route.chips,
            timeout=route.timeout,
            repo_id=run.repo_id,
            repo=known.name,
            author_id=author.id if author else None,
            since=run.created_at,
            prioritised_at=run.booking.prioritised_at,
            goes_last=bool(run.request.bisect),
        )
        return cls(run, known, placement, pool_request)


@dataclass(frozen=True)
class Blocks:
    """The pauses and modes that keep new runs from starting. Runs that are under way go on."""

    pauses: Pauses
    not_live: frozenset[int]

    @classmethod
    def read(cls, connection: Connection, mode_control: ModeControl, repo_ids: Collection[int]) -> "Blocks":
        held = (id for id in sorted(repo_ids) if not mode_control.live_on(connection, id, "jobs"))
        return cls(pauses.read(connection), frozenset(held))

    def against(self, repo_id: int, pool: str | None = None) -> Wait | None:
        if repo_id in self.not_live:
            return Wait("not_live")
        pause = self.pauses.stopping(repo_id) or (self.pauses.of_pool(pool) if pool else None)
        return Wait("paused", pause=plain(pause)) if pause else None


def admit(connection: Connection, candidate: AdmissionRequest, at: datetime) -> None:
    pool_request = candidate.pool_request
    run_usage.admit(
        connection,
        candidate.run,
        pool_request.pool,
        pool_request.chips,
        pool_request.timeout.total_seconds(),
        at,
    )


def _unblocked(
    connection: Connection,
    mode_control: ModeControl,
    candidates: Mapping[str, AdmissionRequest],
    now: datetime,
) -> dict[str, AdmissionRequest]:
    """Keep the candidates that nothing blocks. The others leave the queue, and their checks say why."""
    blocks, free = (
        Blocks.read(connection, mode_control, {candidate.run.repo_id for candidate in candidates.values()}),
        {},
    )
    for id, candidate in candidates.items():
        run, pool_request = candidate.run, candidate.pool_request
        if (wait := blocks.against(run.repo_id, pool_request.pool)) is None:
            free[id] = candidate
        elif wait != run.booking.wait:
            run_usage.keep_waiting(
                connection, run, pool_request.pool, pool_request.chips, wait, now if wait.pause else None
            )
    return free


def decide(
    connection: Connection,
    config: ServerConfig,
    mode_control: ModeControl,
    candidates: Mapping[str, AdmissionRequest],
    held: Sequence[PoolRequest],
    capacities: Mapping[str, Capacity],
    now: datetime,
) -> scheduler.Admissions:
    """Run the scheduler, and store its admissions and waits. `held` are the runs admitted earlier."""
    if not (candidates := _unblocked(connection, mode_control, candidates, now)):
        return scheduler.Admissions()
    budgets = list(config.budgets.values())
    spent = {per: run_usage.usage(connection, period(per, now)[0]) for per in {one.per for one in budgets}}
    pool_requests = [*held, *(candidate.pool_request for candidate in candidates.values())]
    recent = run_usage.usage(connection, now - scheduler.MEMORY)
    decision = scheduler.schedule(pool_requests, capacities, recent, BudgetTracker(budgets, spent, now), now)
    for id in decision.start:
        admit(connection, candidates[id], now)
    siblings = Counter((candidates[id].run.repo_id, candidates[id].run.pull) for id in decision.waits)
    for id, wait in decision.waits.items():
        run, pool_request = candidates[id].run, candidates[id].pool_request
        was_paused = bool(run.booking.shown and run.booking.shown.pause)
        shows = was_paused or scheduler.worth_showing(run.booking, wait, now, siblings[run.repo_id, run.pull])
        if shows or wait != run.booking.wait:
            run_usage.keep_waiting(
                connection, run, pool_request.pool, pool_request.chips, wait, now if shows else None
            )
    return decision
