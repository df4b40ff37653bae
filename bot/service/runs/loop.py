"""The loop that starts the runs which the scheduler admits, and stops cancelled ones."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import assert_never

import cachetools
import structlog
from pydantic import ValidationError
from sqlalchemy import Connection

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.dispatch import Runners, Unrunnable
from bot.jobs.request import STOPPED, Outage
from bot.model.runs import Run, RunRequest, RunResult
from bot.model.scheduling import PoolRequest, Wait
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Suspect
from bot.policy.runs import needs
from bot.service.controls.modes import ModeControl
from bot.service.runs import parts, recovery
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.service.runs.admission import AdmissionRequest, Blocks, Route, admit, decide
from bot.service.runs.execution import UNINSTALLED, RunWork
from bot.service.runs.transitions import finish
from bot.service.runtime.context import Clock, RepoContexts
from bot.service.runtime.leases import LeaseLost
from bot.service.runtime.replica import Replica, pause
from bot.service.runtime.wakeup import Wakeup
from bot.service.runtime.workers import POLL_SECONDS
from bot.store import repos
from bot.store.database import Database, StoreError
from bot.store.repos import KnownRepo
from bot.store.work_queue import Key
from bot.text.scheduling import about_budget

log = structlog.get_logger()
REAP_SECONDS = 600
# The shortest time between two steps. Every reconcile wakes this loop, but few request a run.
CALM_SECONDS = 0.2
# While nothing else changes, only the clock can alter a decision, and it counts in minutes and hours.
_DECISION_LASTS = timedelta(seconds=10)
UNSHARED = (
    "several replicas are live without shared storage: each serves only the logs and artifacts on its own "
    "disk, and a job may not find those of the jobs that it needs"
)


@dataclass(frozen=True)
class _Active:
    run: Run
    pool_request: PoolRequest | None
    """None while it only searches for a pass to reuse, or tends its parts. That takes nothing of a pool."""
    work: RunWork
    task: asyncio.Task[None]


def _concurrency_key(run: Run) -> tuple[int, int | str, str]:
    """Runs with the same key never overlap: one job on one pull request, or on one other commit."""
    job = f"{run.request.job}\n{run.request.part.shard}" if run.request.part else run.request.job
    match subject := run.subject:
        case PullHead():
            return run.repo_id, subject.number, job
        case BranchTip() | QueueCandidate():
            return run.repo_id, run.request.commit, job
        case Suspect():
            # A suspect that waits its turn must not hold back the branch's own run on that commit.
            return run.repo_id, f"suspect {run.request.commit}", job
        case _:
            assert_never(subject)


def _precedence(run: Run) -> tuple[bool, bool]:
    """Sort key: runs admitted before a restart come first, as they may already hold their machines."""
    return not run.is_admitted, run.booking.prioritised_at is None


def _live(connection: Connection) -> tuple[list[Run], set[str]]:
    """The live runs, and the ids of those that came from a restored backup and may have ended since."""
    if not run_store.any_live(connection):
        return [], set()
    # In this order: a doubted run that is ended between the two reads must not seem live and undoubted.
    doubted = recovery.doubted(connection)
    return sorted(run_store.live(connection), key=_precedence), doubted


class RunLoop:
    """Starts and stops runs. It holds one lease for as long as it lives, so only one process does this."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        replica: Replica,
        contexts: RepoContexts,
        mode_control: ModeControl,
        clock: Clock,
        wake_workers: Wakeup,
        runners: Runners,
    ) -> None:
        self._db = db
        self._config = config
        self._replica = replica
        self._contexts = contexts
        self._mode_control = mode_control
        self._clock = clock
        self._wake_workers = wake_workers
        self._runners = runners
        self._active: dict[str, _Active] = {}
        self._tried_reuse: set[str] = set()
        self._cleared: dict[str, RunRequest] = {}
        """The requests whose needs have ended and let them run."""
        self._routes: cachetools.LRUCache[tuple[str, str], Route] = cachetools.LRUCache(2000)
        self._woken = wake_workers.listen()
        self._work_ended = asyncio.Event()
        self._calm_until = 0.0
        self._needs_sweep = asyncio.Event()
        self._decided: tuple[object, datetime] | None = None
        self._warn_after = 0.0

    async def __call__(self, _key: Key) -> float:
        """Loop until this replica drains. The next one adopts the jobs in clusters and outside systems."""
        reaping = asyncio.create_task(self._reap())
        try:
            while True:
                try:
                    await self._step()
                except LeaseLost:
                    raise
                except StoreError as error:
                    # Giving up the loop would interrupt every job that is running.
                    log.warning("cannot read the runs", error=str(error))
                if self._replica.draining and not any(map(self._dies_with_us, self._active.values())):
                    return 0
                self._warn_if_unshared()
                await self._wait_for_work()
        finally:
            tasks = [reaping, *(active.task for active in self._active.values())]
            self._active, self._decided = {}, None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for_work(self) -> None:
        """Wait until a run ends, the poll is due, or the loop is woken (at most every `CALM_SECONDS`)."""
        poll_at = time.monotonic() + POLL_SECONDS
        await pause(self._work_ended, self._calm_until - time.monotonic())
        await pause(self._woken, poll_at - time.monotonic())
        if (now := time.monotonic()) < poll_at:
            self._calm_until = now + CALM_SECONDS

    def _dies_with_us(self, active: _Active) -> bool:
        """Tell whether a run is on this machine, and so cannot be adopted by another replica."""
        pool = self._config.pools.get(active.pool_request.pool) if active.pool_request else None
        return pool is not None and pool.runner == "local" and not active.task.done()

    def _warn_if_unshared(self) -> None:
        count = self._replica.count
        if count > 1 and not self._runners.store.is_shared and time.monotonic() > self._warn_after:
            self._warn_after = time.monotonic() + REAP_SECONDS
            log.warning(
                UNSHARED, replicas=count, remedy="set PULLWRIGHT_STORAGE_URL; see docs/operating/replicas.md"
            )

    async def _reap(self) -> None:
        """Keep removing what ended runs have left behind, until cancelled."""

        async def live_ids() -> list[str]:
            ids = [run.request.id for run in await self._db.run(run_store.live)]
            return [*ids, *await self._db.run(parts.passed_shards, ids)] if ids else []

        while True:
            try:
                await self._runners.reap(live_ids)
            except (Outage, StoreError) as error:
                log.warning("cannot yet remove what old runs left behind", error=str(error))
            except Exception:
                log.exception("cannot remove what old runs left behind")
            await pause(self._needs_sweep, REAP_SECONDS)

    async def _refuse(self, run: Run, result: RunResult) -> None:
        """End a run that cannot go on. If it was admitted it may have left a Job, so ask for a sweep."""
        await finish(self._db, self._clock, self._wake_workers, run, result)
        if run.is_admitted:
            self._needs_sweep.set()

    async def _step(self) -> None:
        """Stop the cancelled runs, end those that cannot start, and offer the ready ones to the scheduler."""
        if any(active.task.done() and active.work.needs_sweep for active in self._active.values()):
            self._needs_sweep.set()
        self._active = {id: active for id, active in self._active.items() if not active.task.done()}
        live, doubted = await self._db.run(_live)
        live_ids = {run.request.id for run in live}
        self._tried_reuse &= live_ids
        self._cleared = {id: request for id, request in self._cleared.items() if id in live_ids}
        busy, ready = {_concurrency_key(active.run) for active in self._active.values()}, []
        for run in await self._follow_parents(live):
            if active := self._active.get(run.request.id):
                if run.cancelled:
                    active.work.stop.set()
            elif run.request.id in doubted:
                continue
            elif run.cancelled and not run.is_admitted:
                await finish(
                    self._db, self._clock, self._wake_workers, run, RunResult("cancelled", run.cancelled)
                )
            elif (
                any(id in live_ids for _, id in run.request.needs)
                or (cleared := await self._after_needs(run)) is None
            ):
                continue
            elif _concurrency_key(run) not in busy:
                busy.add(_concurrency_key(run))
                ready.append(cleared)
            elif run.booking.wait:
                await self._db.run(run_usage.leave_line, run)
        if ready and not self._replica.draining:
            await self._admit_ready(ready)

    async def _admit_ready(self, ready: list[Run]) -> None:
        def read(connection: Connection) -> tuple[dict[int, KnownRepo | None], Blocks]:
            ids = {run.repo_id for run in ready}
            return {id: repos.find(connection, id) for id in ids}, Blocks.read(
                connection, self._mode_control, ids
            )

        installed, blocks = await self._db.run(read)
        candidates = [await self._candidate(run, installed[run.repo_id], blocks) for run in ready]
        await self._schedule(
            {candidate.pool_request.id: candidate for candidate in candidates if candidate}, blocks
        )

    async def _after_needs(self, run: Run) -> Run | None:
        """Return a run whose needs have ended, ready to start. None if it was ended here: skipped, say."""
        request = run.request
        if request.part or not request.needs:
            return run
        if request.id not in self._cleared:
            found = await self._db.run(run_store.by_id, [id for _, id in request.needs])
            ended = {name: found.get(id) for name, id in request.needs}
            # A definition that cannot be read is refused with its route.
            with suppress(ValidationError):
                if result := needs.result_without_running(
                    JobRule.model_validate_json(request.definition),
                    ended,
                    checks_base=run.subject == QueueCandidate() and not request.heads,
                ):
                    await self._refuse(run, result)
                    return None
            self._cleared[request.id] = needs.with_outcomes(request, ended)
        return replace(run, request=self._cleared[request.id])

    async def _follow_parents(self, live: list[Run]) -> list[Run]:
        """Pass cancellations down to the parts, and waits up. Returns the runs that wait for no part."""
        by_id, own = {run.request.id: run for run in live}, defaultdict(list)
        for run in live:
            if part := run.request.part:
                own[part.parent].append(run)
                parent = by_id.get(part.parent)
                if not run.cancelled and (reason := parent.cancelled if parent else STOPPED.reason):
                    await self._db.run(run_store.cancel, run.request.id, reason)
                    by_id[run.request.id] = replace(run, cancelled=reason)
        for id, live_parts in own.items():
            if (parent := by_id.pop(id, None)) and parent.state == "queued":
                await self._show_on_parent(parent, parts.shown_wait(live_parts))
        return list(by_id.values())

    async def _show_on_parent(self, parent: Run, wait: Wait | None) -> None:
        if wait != parent.booking.shown:
            await self._db.run(run_usage.show_wait, parent, wait, wait, wait is not None)
            self._wake_workers()

    def _route(self, repo: str, definition: str) -> Route:
        if (route := self._routes.get((repo, definition))) is None:
            try:
                rule, runners = JobRule.model_validate_json(definition), self._runners
            except ValidationError:
                raise Unrunnable("The job's stored definition cannot be read.") from None
            route = self._routes[repo, definition] = Route(
                runners.placement(repo, rule),
                runners.rehearsal_placement(repo, rule),
                runners.chips(repo, rule),
                rule.timeout,
                runners.may_reuse(repo, rule),
                rule.has_parts,
            )
        return route

    async def _candidate(self, run: Run, known: KnownRepo | None, blocks: Blocks) -> AdmissionRequest | None:
        """Build the run's request for admission. None if it was refused, resumed, or may reuse a pass."""
        if known is None:
            await self._refuse(run, UNINSTALLED)
            return None
        try:
            route = self._route(known.name, run.request.definition)
        except Unrunnable as refusal:
            await self._refuse(run, refusal.result)
            return None
        candidate = AdmissionRequest.of(run, known, route)
        if route.has_parts and not run.request.part:
            if not run.is_admitted and (wait := blocks.against(run.repo_id)):
                await self._show_on_parent(run, wait)
            else:
                work = self._work_on(run, known)
                self._follow(run, None, work, work.execute(None))
        elif run.is_admitted:
            admitted_at = run.booking.admitted_at or self._clock()
            await self._db.run(admit, candidate, admitted_at)
            self._start(candidate, admitted_at)
        elif blocks.against(run.repo_id):
            return candidate
        elif route.repeatable and run.request.reusable and run.request.id not in self._tried_reuse:
            self._tried_reuse.add(run.request.id)
            work = self._work_on(run, known)
            self._follow(run, None, work, work.try_reuse())
        else:
            return candidate
        return None

    async def _schedule(self, candidates: Mapping[str, AdmissionRequest], blocks: Blocks) -> None:
        if not candidates:
            return
        now = self._clock()
        # One that has just ended is in the usage, or soon will be. Counting it twice errs on the safe side.
        held = [
            one.pool_request
            for one in self._active.values()
            if one.pool_request and not one.work.has_given_way
        ]
        facts, last = (candidates, held, blocks), self._decided
        if last and last[0] == facts and timedelta() <= now - last[1] < _DECISION_LASTS:
            return
        pools = {
            pool_request.pool
            for pool_request in (*held, *(candidate.pool_request for candidate in candidates.values()))
        }
        capacities = {pool: self._runners.capacity(pool) for pool in pools}
        decision = await self._db.run(
            decide, self._config, self._mode_control, candidates, held, capacities, now
        )
        self._decided = None if decision.start or decision.refusals else (facts, now)
        for id in decision.start:
            self._start(candidates[id], now)
        for id, wait in decision.refusals.items():
            await finish(
                self._db,
                self._clock,
                self._wake_workers,
                candidates[id].run,
                RunResult("failure", about_budget(wait), mended_by="operator"),
            )

    def _work_on(self, run: Run, known: KnownRepo) -> RunWork:
        return RunWork(
            self._db, self._config, self._contexts, self._clock, self._wake_workers, self._runners, run, known
        )

    def _start(self, candidate: AdmissionRequest, admitted_at: datetime) -> None:
        work = self._work_on(candidate.run, candidate.known)
        if candidate.run.cancelled:
            work.stop.set()
        pool_request = replace(candidate.pool_request, admitted_at=admitted_at)
        self._follow(candidate.run, pool_request, work, work.execute(candidate.placement))

    def _follow(
        self, run: Run, pool_request: PoolRequest | None, work: RunWork, steps: Coroutine[None, None, None]
    ) -> None:
        def wake(_task: object) -> None:
            self._work_ended.set()
            self._woken.set()

        task = asyncio.create_task(steps)
        task.add_done_callback(wake)
        self._active[run.request.id] = _Active(run, pool_request, work, task)
