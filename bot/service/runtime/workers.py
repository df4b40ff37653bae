"""Runs the queue's due work. Each key has one worker, installations take turns, and failures back off."""

import asyncio
import itertools
import random
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import structlog
from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.git import GitError
from bot.git.waits import HostWaits
from bot.github.errors import GitHubError, Gone, RateLimited
from bot.model.back_off import exponential_wait
from bot.service.runtime import metrics
from bot.service.runtime.context import Clock
from bot.service.runtime.invalidation import InvalidationReader, Invalidations
from bot.service.runtime.leases import Lease, LeaseLost
from bot.service.runtime.logs import redact
from bot.service.runtime.replica import Replica, pause
from bot.service.runtime.stalls import StallReporter
from bot.service.runtime.wakeup import Wakeup
from bot.store import audit, deliveries, work_queue
from bot.store.database import PROMPT_SECONDS, Database, StoreError
from bot.store.work_queue import Claim, Key, Kind, Turns

log = structlog.get_logger()
# Does the work, and says in how many seconds it is due again, if ever.
Handler = Callable[[Key], Awaitable[float | None]]
POLL_SECONDS = 1.0
LONGEST_BACK_OFF = 1800
_RETRY_SECONDS = 0.5
# Work that has waited this long for a git host no longer takes up a slot.
SLOW_HOST_SECONDS = 2.0


class TryAgain(Exception):
    """A handler did what it could, and some of its work is still to do."""


def back_off(failures: int) -> float:
    """Return the seconds to wait after so many failures in a row."""
    return exponential_wait(0.5, failures, LONGEST_BACK_OFF) * random.uniform(0.75, 1)


@dataclass(frozen=True)
class _Ending:
    """How an attempt at some work ended, and when the work is due again."""

    how: Literal["done", "failed", "put back", "lost"]
    again_in: float | None = 0
    error: str | None = None

    def store(self, connection: Connection, claim: Claim) -> datetime | None:
        """Release the claim. If the work dealt with a delivery, return when that arrived."""
        if self.how in ("done", "failed"):
            work_queue.release(connection, claim, self.again_in, self.error)
        else:
            work_queue.put_back(connection, claim, self.again_in or 0)
        return deliveries.received_at(connection, claim.cause) if self.how == "done" and claim.cause else None


@dataclass
class _PoolState:
    """The slots of some kinds of work."""

    handlers: Mapping[Kind, Handler]
    slots: int
    busy: dict[asyncio.Task[None], Lease] = field(default_factory=dict)
    git_waits: dict[asyncio.Task[None], HostWaits] = field(default_factory=dict)
    last_served: dict[int, float] = field(default_factory=dict)

    def room(self) -> tuple[int, Turns]:
        """Return the number of free slots, and what decides whose turn is next.

        A slow installation may fill every slot, so half as many again are kept for installations with none.
        """
        working = [
            lease
            for task, lease in self.busy.items()
            if not self.git_waits[task].longer_than(SLOW_HOST_SECONDS)
        ]
        free = self.slots - len(working)
        spare = max(0, max(1, self.slots // 2) + min(0, free))
        held = Counter(lease.claim.installation for lease in working)
        return max(0, free), Turns(held, self.last_served, spare)


@dataclass(frozen=True)
class _Round:
    invalidations: Invalidations | None
    leases: list[tuple[_PoolState, Lease]]
    wait: float


class Workers:
    """Claims due work from the queue, and runs each piece's handler under a lease."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        replica: Replica,
        invalidations: InvalidationReader,
        clock: Clock,
        wake_workers: Wakeup,
        pools: Iterable[tuple[Mapping[Kind, Handler], int]],
    ) -> None:
        """Each pool is some handlers, and how many pieces of their work may be under way at once."""
        self._db = db
        self._config = config
        self._replica = replica
        self._clock = clock
        self._wake_workers = wake_workers
        self._pools = [_PoolState(*pool) for pool in pools]
        self._invalidations = invalidations
        self._turn = itertools.count(1)
        self._followup_tasks: set[asyncio.Task[None]] = set()
        self._woken = wake_workers.listen()
        self._stalls = StallReporter(db, self._git_waits)

    def _git_waits(self) -> list[tuple[Claim, HostWaits]]:
        return [
            (lease.claim, pool.git_waits[task]) for pool in self._pools for task, lease in pool.busy.items()
        ]

    async def run(self) -> None:
        """Start due work until cancelled. Then stop all work, and make it due again at once."""
        starting, reporting = None, asyncio.create_task(self._stalls.run())
        try:
            while True:
                starting = asyncio.create_task(self._start_due())
                await pause(self._woken, await asyncio.shield(starting))
        finally:
            if starting:
                # A claim that nobody hears of would keep its work waiting until the lease ends.
                await asyncio.wait([starting], timeout=2)
                starting.cancel()
            tasks = [reporting, *self._followup_tasks, *(task for pool in self._pools for task in pool.busy)]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _claim(
        self, connection: Connection, rooms: Sequence[tuple[_PoolState, int, Turns]], has_suspect: bool
    ) -> _Round:
        """Claim as much due work as the pools have room for."""
        seconds, waits = self._config.lease_for.total_seconds(), work_queue.waits(connection)
        leases, next_in = list[tuple[_PoolState, Lease]](), [POLL_SECONDS]
        for pool, free, turns in rooms:
            next_in += [waits[kind] for kind in pool.handlers if waits.get(kind, 0) > 0]
            if (due := [kind for kind in pool.handlers if waits.get(kind, 1) <= 0]) and free + turns.spare:
                owner, asked_at = f"{self._replica.id}:{secrets.token_hex(6)}", time.monotonic()
                turns = replace(turns, has_suspect=has_suspect)
                claims, wait = work_queue.claim(connection, due, owner, free, seconds, turns)
                has_suspect |= work_queue.has_suspect(claims)
                leases += [(pool, Lease(claim, seconds, asked_at)) for claim in claims]
                next_in += [wait] if wait else []
        # Last, so that a change which was stored together with this work is read with it.
        invalidations = (
            self._invalidations.read(connection)
            if leases or self._invalidations.age >= POLL_SECONDS / 2
            else None
        )
        return _Round(invalidations, leases, min(next_in))

    async def _start_due(self) -> float:
        """Start the work that is due, and return the seconds until the queue should be read again."""
        if self._replica.draining:
            if not any(pool.busy for pool in self._pools):
                self._replica.drained.set()
            return POLL_SECONDS
        rooms = [(pool, *pool.room()) for pool in self._pools]
        has_suspect = work_queue.has_suspect(
            lease.claim for pool in self._pools for lease in pool.busy.values()
        )
        try:
            found = await self._db.run(self._claim, rooms, has_suspect)
            if found.invalidations:
                self._invalidations.apply(found.invalidations)
            for pool, lease in found.leases:
                self._start(pool, lease)
            if await self._invalidations.follow_up():
                self._wake_workers()
        except Exception as error:
            log.error(
                "cannot read the work queue", error=str(error), exc_info=not isinstance(error, StoreError)
            )
            return POLL_SECONDS
        return found.wait

    def _start(self, pool: _PoolState, lease: Lease) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del pool.busy[task], pool.git_waits[task]
            self._wake_workers()

        claim = lease.claim
        with (waits := HostWaits()).recording():
            task = asyncio.create_task(self._hold(lease, pool.handlers[claim.key.kind]))
        pool.git_waits[task] = waits
        pool.busy[task], pool.last_served[claim.installation] = lease, next(self._turn)
        task.add_done_callback(done)

    async def _hold(self, lease: Lease, handler: Handler) -> None:
        """Do the work while the lease lasts."""
        db, claim, key = self._db, lease.claim, lease.claim.key
        cause = {"delivery": claim.cause} if claim.cause else {}
        structlog.contextvars.bind_contextvars(work=key.kind, repo_id=key.repo_id, pull=key.pull, **cause)
        if claim.lapses:
            log.warning("taking over work whose lease was never given back", lapses=claim.lapses)
        working, ending = asyncio.create_task(self._attempt(lease, handler)), _Ending("put back")
        try:
            await lease.keep(db, working)
            ending = working.result() if working.done() else _Ending("lost")
            if lost := ending.how == "lost" or not lease.left:
                log.warning("the lease ran out; stopping this work")
                lease.end()
                self._make_up_for(lease)
            await _stop(working)
            if not await self._release(lease, ending) and not lost:
                self._make_up_for(lease)
        except asyncio.CancelledError:
            await _stop(working)
            lease.end()
            try:
                await db.run_promptly(ending.store, claim)
            except StoreError as error:
                log.error("cannot give back a lease; the work is due again when it ends", error=str(error))
            raise

    async def _release(self, lease: Lease, ending: _Ending) -> bool:
        """End the lease and store the outcome. Return False if the database stayed unreachable.

        Threads that the work left behind must stop writing before anyone else has the work.
        """
        lease.end()
        while True:
            try:
                if asked_at := await self._db.run(ending.store, lease.claim):
                    lag = max(0, (self._clock() - asked_at).total_seconds())
                    metrics.LAG.labels(lease.claim.key.kind).observe(lag)
                    log.info("pass done", lag_seconds=round(lag, 3))
                return True
            except StoreError as error:
                if time.monotonic() > lease.deadline:
                    log.error("cannot store the end of a reconcile; it will be repeated", error=str(error))
                    return False
            await asyncio.sleep(_RETRY_SECONDS)

    def _make_up_for(self, lease: Lease) -> None:
        self._followup_tasks.add(task := asyncio.create_task(self._ask_again(lease)))
        task.add_done_callback(self._followup_tasks.discard)

    async def _ask_again(self, lease: Lease) -> None:
        """Make the work due once more after its lease was lost.

        A write that was in flight when this process froze may reach GitHub after the next worker's last read.
        The webhook for our own write starts no work, so ask for a reconcile once GitHub has had time to apply
        it.
        """

        def store(connection: Connection) -> None:
            work_queue.excuse(connection, lease.claim)
            work_queue.make_due(connection, lease.claim.key)

        while True:
            await asyncio.sleep(min(10, lease.seconds / 3))
            try:
                return await self._db.run(store)
            except StoreError as error:
                log.warning("cannot ask for another reconcile yet", error=str(error))

    async def _attempt(self, lease: Lease, handler: Handler) -> _Ending:
        """Run the handler under its lease, and return how that ended."""
        claim = lease.claim
        try:
            with lease.in_force():
                again_in = await handler(claim.key)
        except LeaseLost:
            return _Ending("lost")
        except Gone as error:
            log.info("dropping work", why=str(error))
            again_in = None
        except RateLimited as limit:
            log.info("waiting for the rate limit", seconds=round(limit.seconds))
            metrics.RECONCILES.labels(claim.key.kind, "limited").inc()
            return _Ending("put back", limit.seconds + random.random())
        except Exception as error:
            return self._failed(lease.claim, error)
        metrics.RECONCILES.labels(claim.key.kind, "done").inc()
        return _Ending("done", again_in)

    def _failed(self, claim: Claim, error: Exception) -> _Ending:
        """Log a failure, and choose when to try again.

        Parked work is still probed now and then, so that it comes back by itself after an outage.
        """
        wait, failures, longest = back_off(claim.failures), claim.failures + 1, float(LONGEST_BACK_OFF)
        if claim.key.kind != "pull":
            # There are few of these, and many pull requests may be waiting for one.
            longest = min(longest, self._config.sweep_every.total_seconds())
        if (parked := failures >= work_queue.PARK_AFTER) or wait > longest:
            wait = longest * random.uniform(0.75, 1)
        expected = isinstance(error, GitHubError | GitError | StoreError | TryAgain)
        facts = {"failures": failures, "parked": parked, "again_in": round(wait, 1)}
        log.warning("pass failed", error=str(error), **facts, exc_info=not expected)
        metrics.RECONCILES.labels(claim.key.kind, "failed").inc()
        return _Ending("failed", wait, audit.storable(redact(str(error)), 500) or type(error).__name__)


async def _stop(task: asyncio.Task[_Ending]) -> None:
    """Cancel a task until it ends. Once is not enough, as its clean-up may wait for a hung database."""
    while task.cancel():
        await asyncio.wait([task], timeout=PROMPT_SECONDS + 4)
