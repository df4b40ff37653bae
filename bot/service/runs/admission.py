"""Which of the runs that are ready get a place now, and what the others' checks say."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.model.controls import Pauses
from bot.model.runs import Placement, Run
from bot.model.scheduling import Capacity, PoolRequest, Wait
from bot.policy import scheduler
from bot.policy.budgets import BudgetTracker, period
from bot.service.controls import modes, pauses
from bot.service.runs import usage as run_usage
from bot.service.runtime.context import Service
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


@dataclass(frozen=True)
class AdmissionRequest:
    run: Run
    known: KnownRepo
    placement: Placement
    ticket: PoolRequest

    @classmethod
    def of(cls, run: Run, known: KnownRepo, route: Route) -> "AdmissionRequest":
        rehearsal = None if run.is_rehearsed else route.rehearsal
        placement, author = rehearsal or route.placement, run.request.author
        ticket = PoolRequest(
            id=run.request.id,
            pool=placement.pool,
            chips=0 if rehearsal else route.chips,
            timeout=route.timeout,
            repo_id=run.repo_id,
            repo=known.name,
            author_id=author.id if author else None,
            since=run.created_at,
            prioritised_at=run.booking.prioritised_at,
        )
        return cls(run, known, placement, ticket)


@dataclass(frozen=True)
class Stops:
    """What the operator has stopped. Runs that are under way go on."""

    pauses: Pauses
    not_live: frozenset[int]

    @classmethod
    def read(cls, connection: Connection, service: Service, repo_ids: Collection[int]) -> "Stops":
        held = (id for id in sorted(repo_ids) if not modes.live_on(connection, service, id, "jobs"))
        return cls(pauses.read(connection), frozenset(held))

    def against(self, repo_id: int, pool: str | None = None) -> Wait | None:
        if repo_id in self.not_live:
            return Wait("not_live")
        pause = self.pauses.stopping(repo_id) or (self.pauses.of_pool(pool) if pool else None)
        return Wait("paused", pause=plain(pause)) if pause else None


def admit(connection: Connection, claim: AdmissionRequest, at: datetime) -> None:
    ticket = claim.ticket
    run_usage.admit(connection, claim.run, ticket.pool, ticket.chips, ticket.timeout.total_seconds(), at)


def _not_stopped(
    connection: Connection, service: Service, claims: Mapping[str, AdmissionRequest], now: datetime
) -> dict[str, AdmissionRequest]:
    """The others leave the line, and their checks say why at once."""
    stops, free = Stops.read(connection, service, {claim.run.repo_id for claim in claims.values()}), {}
    for id, claim in claims.items():
        run, ticket = claim.run, claim.ticket
        if (wait := stops.against(run.repo_id, ticket.pool)) is None:
            free[id] = claim
        elif wait != run.booking.wait:
            run_usage.keep_waiting(
                connection, run, ticket.pool, ticket.chips, wait, now if wait.pause else None
            )
    return free


def decide(
    connection: Connection,
    service: Service,
    claims: Mapping[str, AdmissionRequest],
    held: Sequence[PoolRequest],
    capacities: Mapping[str, Capacity],
    now: datetime,
) -> scheduler.Decision:
    if not (claims := _not_stopped(connection, service, claims, now)):
        return scheduler.Decision()
    budgets = list(service.config.budgets.values())
    spent = {per: run_usage.usage(connection, period(per, now)[0]) for per in {one.per for one in budgets}}
    tickets = [*held, *(claim.ticket for claim in claims.values())]
    recent = run_usage.usage(connection, now - scheduler.MEMORY)
    decision = scheduler.schedule(tickets, capacities, recent, BudgetTracker(budgets, spent, now), now)
    for id in decision.start:
        admit(connection, claims[id], now)
    siblings = Counter((claims[id].run.repo_id, claims[id].run.pull) for id in decision.waits)
    for id, wait in decision.waits.items():
        run, ticket = claims[id].run, claims[id].ticket
        was_paused = bool(run.booking.shown and run.booking.shown.pause)
        shows = was_paused or scheduler.worth_showing(run.booking, wait, now, siblings[run.repo_id, run.pull])
        if shows or wait != run.booking.wait:
            run_usage.keep_waiting(connection, run, ticket.pool, ticket.chips, wait, now if shows else None)
    return decision
