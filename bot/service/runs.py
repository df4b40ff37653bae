"""Starting the runs that the scheduler admits, and stopping cancelled ones."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import cachetools
import structlog
from pydantic import ValidationError
from sqlalchemy import Connection

from bot.config.budgets import Budget
from bot.config.jobs import JobRule
from bot.jobs import scheduler
from bot.jobs.budgets import Purse, period
from bot.jobs.dispatch import Runners, Unrunnable
from bot.jobs.tickets import Capacity, Ticket
from bot.model.runs import Placement, Run, RunResult
from bot.policy.jobs import passed
from bot.service.context import Service, pause
from bot.service.run_work import UNINSTALLED, RunWork, finish
from bot.service.workers import POLL_SECONDS
from bot.store import bookings, repos, runs
from bot.store.database import StoreError
from bot.store.queue import Key
from bot.store.repos import KnownRepo
from bot.text.phrases import joined
from bot.text.scheduling import about_budget

log = structlog.get_logger()
REAP_SECONDS = 600


@dataclass(frozen=True)
class _Route:
    """Where a job goes, which follows from its repository and its definition."""

    placement: Placement
    rehearsal: Placement | None
    chips: int
    timeout: timedelta
    repeatable: bool


@dataclass(frozen=True)
class _Claim:
    run: Run
    known: KnownRepo
    placement: Placement
    ticket: Ticket


@dataclass(frozen=True)
class _Active:
    run: Run
    ticket: Ticket | None
    """None while it only looks for a pass to reuse, which takes nothing of a pool."""
    work: RunWork
    task: asyncio.Task[None]


def _job(run: Run) -> tuple[int, int | str, str]:
    """Runs that share this never overlap. Those of two landed commits may."""
    return run.repo_id, run.pull or run.request.commit, run.request.job


def _precedence(run: Run) -> tuple[bool, bool]:
    """Runs that were admitted before a restart come first, as they may already hold their machines."""
    return not run.is_admitted, run.booking.prioritised_at is None


def _claim(run: Run, known: KnownRepo, route: _Route) -> _Claim:
    rehearsal = None if run.is_rehearsed else route.rehearsal
    placement, author = rehearsal or route.placement, run.request.author
    ticket = Ticket(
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
    return _Claim(run, known, placement, ticket)


def _admit(connection: Connection, claim: _Claim, at: datetime) -> None:
    ticket = claim.ticket
    bookings.admit(connection, claim.run, ticket.pool, ticket.chips, ticket.timeout.total_seconds(), at)


def _decide(
    connection: Connection,
    claims: Mapping[str, _Claim],
    held: Sequence[Ticket],
    capacities: Mapping[str, Capacity],
    budgets: Sequence[Budget],
    now: datetime,
) -> scheduler.Decision:
    spent = {per: bookings.usage(connection, period(per, now)[0]) for per in {one.per for one in budgets}}
    tickets = [*held, *(claim.ticket for claim in claims.values())]
    recent = bookings.usage(connection, now - scheduler.MEMORY)
    decision = scheduler.schedule(tickets, capacities, recent, Purse(budgets, spent, now), now)
    for id in decision.start:
        _admit(connection, claims[id], now)
    siblings = Counter((claims[id].run.repo_id, claims[id].run.pull) for id in decision.waits)
    for id, wait in decision.waits.items():
        run, ticket = claims[id].run, claims[id].ticket
        shows = scheduler.worth_showing(run.booking, wait, now, siblings[run.repo_id, run.pull])
        if shows or wait != run.booking.wait:
            bookings.keep_waiting(connection, run, ticket.pool, ticket.chips, wait, now if shows else None)
    return decision


class RunLoop:
    """Holds one lease for as long as it lives, so that only one process starts runs."""

    def __init__(self, service: Service, runners: Runners) -> None:
        self._service = service
        self._runners = runners
        self._active: dict[str, _Active] = {}
        self._looked_for_reuse: set[str] = set()
        self._routes: cachetools.LRUCache[tuple[str, str], _Route] = cachetools.LRUCache(2000)
        self._stirred = service.listen()

    async def __call__(self, _service: Service, _key: Key) -> None:
        reaping = asyncio.create_task(self._reap())
        try:
            while True:
                try:
                    await self._step()
                except StoreError as error:
                    # Giving up the loop would interrupt every job that is running.
                    log.warning("cannot read the runs", error=str(error))
                await pause(self._stirred, POLL_SECONDS)
        finally:
            tasks = [reaping, *(active.task for active in self._active.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._active.clear()

    async def _reap(self) -> None:
        while True:
            try:
                await self._runners.reap([run.request.id for run in await self._service.db.run(runs.live)])
            except Exception:
                log.exception("cannot remove what old runs left behind")
            await asyncio.sleep(REAP_SECONDS)

    async def _step(self) -> None:
        self._active = {id: active for id, active in self._active.items() if not active.task.done()}
        live = sorted(await self._service.db.run(runs.live), key=_precedence)
        live_ids = {run.request.id for run in live}
        self._looked_for_reuse &= live_ids
        busy, ready = {_job(active.run) for active in self._active.values()}, []
        for run in live:
            if active := self._active.get(run.request.id):
                if run.cancelled:
                    active.work.stop.set()
            elif run.cancelled and not run.is_admitted:
                await finish(self._service, run, RunResult("cancelled", run.cancelled))
            elif any(id in live_ids for _, id in run.request.needs):
                continue
            elif failed := await self._failed_needs(run):
                await finish(
                    self._service, run, RunResult("cancelled", f"It needs {joined(failed)} to pass.")
                )
            elif _job(run) not in busy:
                busy.add(_job(run))
                ready.append(run)
            elif run.booking.wait:
                await self._service.db.run(bookings.leave_line, run)
        if ready:
            installed = {known.id: known for known in await self._service.db.run(repos.active)}
            claims = [await self._get_in_line(run, installed.get(run.repo_id)) for run in ready]
            await self._schedule({claim.ticket.id: claim for claim in claims if claim})

    async def _failed_needs(self, run: Run) -> list[str]:
        """A pull request's run is asked for once its needs have passed; a branch's, together with them."""
        if run.pull is not None or not run.request.needs:
            return []
        needed = await self._service.db.run(runs.by_id, [id for _, id in run.request.needs])
        return [name for name, id in run.request.needs if not passed(needed.get(id))]

    def _route(self, repo: str, definition: str) -> _Route:
        if (route := self._routes.get((repo, definition))) is None:
            try:
                rule, runners = JobRule.model_validate_json(definition), self._runners
            except ValidationError:
                raise Unrunnable("The job's stored definition cannot be read.") from None
            route = self._routes[repo, definition] = _Route(
                runners.placement(repo, rule),
                runners.rehearsal_placement(repo, rule),
                runners.chips(repo, rule),
                rule.timeout,
                runners.may_reuse(repo, rule),
            )
        return route

    async def _get_in_line(self, run: Run, known: KnownRepo | None) -> _Claim | None:
        """None if the run has no need of the line, at least for now."""
        if known is None:
            await finish(self._service, run, UNINSTALLED)
            return None
        try:
            route = self._route(known.name, run.request.definition)
        except Unrunnable as refusal:
            await finish(self._service, run, RunResult("failure", str(refusal)))
            return None
        claim = _claim(run, known, route)
        if run.is_admitted:
            admitted_at = run.booking.admitted_at or self._service.now()
            await self._service.db.run(_admit, claim, admitted_at)
            self._start(claim, admitted_at)
        elif route.repeatable and run.request.reusable and run.request.id not in self._looked_for_reuse:
            self._looked_for_reuse.add(run.request.id)
            work = RunWork(self._service, self._runners, run, known)
            self._follow(run, None, work, work.try_reuse())
        else:
            return claim
        return None

    async def _schedule(self, claims: Mapping[str, _Claim]) -> None:
        if not claims:
            return
        service, now = self._service, self._service.now()
        # One that has just ended is in the usage, or soon will be. Counting it twice errs on the safe side.
        held = [one.ticket for one in self._active.values() if one.ticket and not one.work.has_given_way]
        pools = {ticket.pool for ticket in (*held, *(claim.ticket for claim in claims.values()))}
        capacities = {pool: self._runners.capacity(pool) for pool in pools}
        budgets = list(service.config.budgets.values())
        decision = await service.db.run(_decide, claims, held, capacities, budgets, now)
        for id in decision.start:
            self._start(claims[id], now)
        for id, wait in decision.refusals.items():
            await finish(service, claims[id].run, RunResult("failure", about_budget(wait)))

    def _start(self, claim: _Claim, admitted_at: datetime) -> None:
        work = RunWork(self._service, self._runners, claim.run, claim.known)
        if claim.run.cancelled:
            work.stop.set()
        ticket = replace(claim.ticket, admitted_at=admitted_at)
        self._follow(claim.run, ticket, work, work.carry_out(claim.placement))

    def _follow(
        self, run: Run, ticket: Ticket | None, work: RunWork, steps: Coroutine[None, None, None]
    ) -> None:
        task = asyncio.create_task(steps)
        task.add_done_callback(lambda _: self._stirred.set())
        self._active[run.request.id] = _Active(run, ticket, work, task)
