"""Taking due work from the queue: one holder for each key, turns for installations, back-off on failure."""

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

from bot.git import GitError
from bot.git.waits import HostWaits
from bot.github.errors import GitHubError, Gone, RateLimited
from bot.model.back_off import exponential_wait
from bot.service.runtime import metrics
from bot.service.runtime.context import Service, pause
from bot.service.runtime.invalidation import InvalidationReader, Invalidations
from bot.service.runtime.leases import Lease, LeaseLost
from bot.service.runtime.logs import redact
from bot.service.runtime.stalls import StallReporter
from bot.store import audit, deliveries, queue
from bot.store.database import PROMPT_SECONDS, StoreError
from bot.store.queue import Claim, Key, Kind, Turns

log = structlog.get_logger()
# Does the work, and says in how many seconds it is due again, if ever.
Handler = Callable[[Service, Key], Awaitable[float | None]]
POLL_SECONDS = 1.0
LONGEST_BACK_OFF = 1800
_RETRY_SECONDS = 0.5
# A pass that has waited this long for a git host no longer takes up a slot.
SLOW_HOST_SECONDS = 2.0


class TryAgain(Exception):
    """A pass did what it could, and some of it is still to do."""


def back_off(failures: int) -> float:
    """Return the seconds to wait after so many failures in a row."""
    return exponential_wait(0.5, failures, LONGEST_BACK_OFF) * random.uniform(0.75, 1)


@dataclass(frozen=True)
class _Ending:
    how: Literal["done", "failed", "put back", "lost"]
    again_in: float | None = 0
    error: str | None = None

    def store(self, connection: Connection, claim: Claim) -> datetime | None:
        """Gives when the delivery arrived that the pass has now dealt with, if there was one."""
        if self.how in ("done", "failed"):
            queue.release(connection, claim, self.again_in, self.error)
        else:
            queue.put_back(connection, claim, self.again_in or 0)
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
        """A slow installation may fill the slots, so half as many again are kept for those that have none."""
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
    news: Invalidations | None
    leases: list[tuple[_PoolState, Lease]]
    wait: float


class Workers:
    def __init__(self, service: Service, crews: Iterable[tuple[Mapping[Kind, Handler], int]]) -> None:
        """Each crew is some handlers, and how many of their passes may be under way at once."""
        self._service = service
        self._crews = [_PoolState(*crew) for crew in crews]
        self._news = InvalidationReader(service)
        self._turn = itertools.count(1)
        self._followup_tasks: set[asyncio.Task[None]] = set()
        self._woken = service.listen()
        self._stalls = StallReporter(service.db, self._git_waits)

    def _git_waits(self) -> list[tuple[Claim, HostWaits]]:
        return [
            (lease.claim, crew.git_waits[task]) for crew in self._crews for task, lease in crew.busy.items()
        ]

    async def run(self) -> None:
        """When cancelled, it stops all passes and makes their work due again at once."""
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
            tasks = [reporting, *self._followup_tasks, *(task for crew in self._crews for task in crew.busy)]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _claim(
        self, connection: Connection, rooms: Sequence[tuple[_PoolState, int, Turns]], has_suspect: bool
    ) -> _Round:
        seconds, waits = self._service.config.lease_for.total_seconds(), queue.waits(connection)
        leases, next_in = list[tuple[_PoolState, Lease]](), [POLL_SECONDS]
        for crew, free, turns in rooms:
            next_in += [waits[kind] for kind in crew.handlers if waits.get(kind, 0) > 0]
            if (due := [kind for kind in crew.handlers if waits.get(kind, 1) <= 0]) and free + turns.spare:
                owner, asked_at = f"{self._service.replica.id}:{secrets.token_hex(6)}", time.monotonic()
                turns = replace(turns, has_suspect=has_suspect)
                claims, wait = queue.claim(connection, due, owner, free, seconds, turns)
                has_suspect |= queue.has_suspect(claims)
                leases += [(crew, Lease(claim, seconds, asked_at)) for claim in claims]
                next_in += [wait] if wait else []
        # Last, so that a change which was stored together with this work is among the news.
        news = self._news.read(connection) if leases or self._news.age >= POLL_SECONDS / 2 else None
        return _Round(news, leases, min(next_in))

    async def _start_due(self) -> float:
        """Gives the seconds until it is worth looking again."""
        service = self._service
        if service.replica.draining:
            if not any(crew.busy for crew in self._crews):
                service.replica.drained.set()
            return POLL_SECONDS
        rooms = [(crew, *crew.room()) for crew in self._crews]
        has_suspect = queue.has_suspect(lease.claim for crew in self._crews for lease in crew.busy.values())
        try:
            found = await service.db.run(self._claim, rooms, has_suspect)
            if found.news:
                self._news.heed(found.news)
            for crew, lease in found.leases:
                self._start(crew, lease)
            await self._news.follow_up()
        except Exception as error:
            log.error(
                "cannot read the work queue", error=str(error), exc_info=not isinstance(error, StoreError)
            )
            return POLL_SECONDS
        return found.wait

    def _start(self, crew: _PoolState, lease: Lease) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del crew.busy[task], crew.git_waits[task]
            self._service.wake_workers()

        claim = lease.claim
        with (waits := HostWaits()).recording():
            task = asyncio.create_task(self._hold(lease, crew.handlers[claim.key.kind]))
        crew.git_waits[task] = waits
        crew.busy[task], crew.last_served[claim.installation] = lease, next(self._turn)
        task.add_done_callback(done)

    async def _hold(self, lease: Lease, handler: Handler) -> None:
        """Do the work while the lease lasts."""
        db, claim, key = self._service.db, lease.claim, lease.claim.key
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
        """False if the database stayed away.

        Threads that the pass left behind must stop writing before anyone else has the work.
        """
        lease.end()
        while True:
            try:
                if asked_at := await self._service.db.run(ending.store, lease.claim):
                    lag = max(0, (self._service.now() - asked_at).total_seconds())
                    metrics.LAG.labels(lease.claim.key.kind).observe(lag)
                    log.info("pass done", lag_seconds=round(lag, 3))
                return True
            except StoreError as error:
                if time.monotonic() > lease.deadline:
                    log.error("cannot store the end of a reconcile; it will be repeated", error=str(error))
                    return False
            await asyncio.sleep(_RETRY_SECONDS)

    def _make_up_for(self, lease: Lease) -> None:
        self._followup_tasks.add(task := asyncio.create_task(self._look_again(lease)))
        task.add_done_callback(self._followup_tasks.discard)

    async def _look_again(self, lease: Lease) -> None:
        """A write that was on its way when the process paused may arrive after the next holder's last look.

        Its echo starts no pass, so ask for one, when GitHub has had time to take the write.
        """

        def store(connection: Connection) -> None:
            queue.excuse(connection, lease.claim)
            queue.make_due(connection, lease.claim.key)

        while True:
            await asyncio.sleep(min(10, lease.seconds / 3))
            try:
                return await self._service.db.run(store)
            except StoreError as error:
                log.warning("cannot ask for another reconcile yet", error=str(error))

    async def _attempt(self, lease: Lease, handler: Handler) -> _Ending:
        claim = lease.claim
        try:
            with lease.in_force():
                again_in = await handler(self._service, claim.key)
        except LeaseLost:
            return _Ending("lost")
        except Gone as error:
            log.info("dropping work", why=str(error))
            again_in = None
        except RateLimited as limit:
            log.info("waiting for the rate limit", seconds=round(limit.seconds))
            metrics.PASSES.labels(claim.key.kind, "limited").inc()
            return _Ending("put back", limit.seconds + random.random())
        except Exception as error:
            return self._failed(lease.claim, error)
        metrics.PASSES.labels(claim.key.kind, "done").inc()
        return _Ending("done", again_in)

    def _failed(self, claim: Claim, error: Exception) -> _Ending:
        """Parked work is still probed now and then, so that it comes back by itself after an outage."""
        wait, failures, longest = back_off(claim.failures), claim.failures + 1, float(LONGEST_BACK_OFF)
        if claim.key.kind != "pull":
            # There are few of these, and many pull requests may be waiting for one.
            longest = min(longest, self._service.config.sweep_every.total_seconds())
        if (parked := failures >= queue.PARK_AFTER) or wait > longest:
            wait = longest * random.uniform(0.75, 1)
        expected = isinstance(error, GitHubError | GitError | StoreError | TryAgain)
        facts = {"failures": failures, "parked": parked, "again_in": round(wait, 1)}
        log.warning("pass failed", error=str(error), **facts, exc_info=not expected)
        metrics.PASSES.labels(claim.key.kind, "failed").inc()
        return _Ending("failed", wait, audit.storable(redact(str(error)), 500) or type(error).__name__)


async def _stop(task: asyncio.Task[_Ending]) -> None:
    """Its tidying up may itself wait for a hung database, so it is cancelled until it ends."""
    while task.cancel():
        await asyncio.wait([task], timeout=PROMPT_SECONDS + 4)
