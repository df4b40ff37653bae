"""Holds the lease on a piece of queued work, and stops that work's writes once the lease has ended.

The database checks the claim in each transaction. GitHub and git hosts cannot, so writes to them are refused
from the first moment at which the lease could have passed on.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import structlog
from sqlalchemy import Connection

from bot.github import guards
from bot.store import work_queue
from bot.store.database import FENCE, Database, StoreError
from bot.store.work_queue import Claim, Key

log = structlog.get_logger()
_RETRY_SECONDS = 0.25
# The run loop never finishes while it is well, so this many leases in a row clear its failures.
_WELL_AFTER_LEASES = 2
# Not a parameter: the lease must bind every write of its task and of the threads that the task starts.
_CURRENT: ContextVar["Lease | None"] = ContextVar("lease", default=None)


class LeaseLost(StoreError):
    def __init__(self) -> None:
        super().__init__("the lease has ended, and another replica may have the work")


class Lease:
    """This replica's exclusive right to do one piece of queued work, until a deadline."""

    def __init__(self, claim: Claim, seconds: float, asked_at: float) -> None:
        """`asked_at` is the monotonic time before the claim, so the lease ends here first."""
        self.claim, self.seconds = claim, seconds
        self.deadline = asked_at + seconds
        self._well_at = asked_at + _WELL_AFTER_LEASES * seconds if claim.key.kind == "runs" else math.inf
        self._ended = False

    @property
    def left(self) -> float:
        return 0 if self._ended else max(0, self.deadline - time.monotonic())

    def end(self) -> None:
        self._ended = True

    def _fence(self, connection: Connection) -> None:
        if self._ended or not work_queue.has_lease(connection, self.claim):
            self.end()
            raise LeaseLost

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Make every write in this block depend on the lease.

        That includes the tasks and threads that the block starts.
        """

        async def guard(_write: str) -> None:
            ensure_held()

        current, fence = _CURRENT.set(self), FENCE.set(self._fence)
        try:
            with guards.before_writes(guard):
                yield
        finally:
            FENCE.reset(fence)
            _CURRENT.reset(current)

    def _extend(self, connection: Connection, is_well: bool) -> bool:
        if is_well:
            work_queue.note_well(connection, self.claim)
        return work_queue.renew(connection, self.claim, self.seconds)

    async def _renew(self, db: Database) -> None:
        asked_at = time.monotonic()
        is_well = asked_at >= self._well_at
        try:
            async with asyncio.timeout(self.left):
                held = await db.run_promptly(self._extend, is_well)
        except (StoreError, TimeoutError) as error:
            log.warning("cannot renew a lease yet", error=str(error) or "it timed out")
            return
        if not held:
            self.end()
            return
        self.deadline = asked_at + self.seconds
        if is_well:
            self.claim, self._well_at = replace(self.claim, failures=0, lapses=0), math.inf

    async def keep(self, db: Database, task: asyncio.Task[object]) -> None:
        """Renew the lease until the task ends or the lease is lost.

        The database may be unreachable for two thirds of the lease's length.
        """
        while self.left:
            wait = min(self.left, max(_RETRY_SECONDS, self.left - self.seconds * 2 / 3))
            if (await asyncio.wait([task], timeout=wait))[0]:
                return
            if self.left:
                await self._renew(db)


def current_key() -> Key | None:
    """The queued work that this task is doing, if any."""
    return lease.claim.key if (lease := _CURRENT.get()) else None


def deadline() -> float:
    """Return the monotonic time until which no other replica can take this task's work."""
    lease = _CURRENT.get()
    return math.inf if lease is None else lease.deadline if lease.left else -math.inf


def ensure_held() -> None:
    """Raise LeaseLost if the lease has ended. Call it just before a write outside the database."""
    if time.monotonic() >= deadline():
        raise LeaseLost
