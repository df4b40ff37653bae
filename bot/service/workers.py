"""Taking due work from the queue: one holder for each key, a lease kept alive, and back-off on failure."""

import asyncio
import random
import secrets
from collections.abc import Awaitable, Callable, Mapping

import structlog

from bot.git import GitError
from bot.github.errors import GitHubError, Gone, RateLimited
from bot.service import metrics
from bot.service.context import Service, pause
from bot.store import queue
from bot.store.database import StoreError
from bot.store.queue import Claim, Key, Kind

log = structlog.get_logger()
# Does the work, and says in how many seconds it is due again, if ever.
Handler = Callable[[Service, Key], Awaitable[float | None]]
POLL_SECONDS = 1.0
LONGEST_BACK_OFF = 1800


class TryAgain(Exception):
    """A pass did what it could, and some of it is still to do."""


def back_off(failures: int) -> float:
    return min(0.5 * 2.0 ** min(failures, 20), LONGEST_BACK_OFF) * random.uniform(0.75, 1)


class Workers:
    def __init__(self, service: Service, handlers: Mapping[Kind, Handler], slots: int) -> None:
        self._service = service
        self._handlers = handlers
        self._slots = slots
        self._busy: set[asyncio.Task[None]] = set()
        self._stirred = service.listen()

    async def run(self) -> None:
        try:
            while True:
                await pause(self._stirred, min(await self._start_due() or POLL_SECONDS, POLL_SECONDS))
        finally:
            for task in self._busy:
                task.cancel()
            await asyncio.gather(*self._busy, return_exceptions=True)

    async def _start_due(self) -> float | None:
        if not (free := self._slots - len(self._busy)):
            return None
        try:
            claims, wait = await self._service.db.run(
                queue.claim, list(self._handlers), secrets.token_hex(8), free
            )
        except StoreError as error:
            log.error("cannot read the work queue", error=str(error))
            return None
        for claim in claims:
            self._busy.add(task := asyncio.create_task(self._hold(claim)))
            task.add_done_callback(self._done)
        return wait

    def _done(self, task: asyncio.Task[None]) -> None:
        self._busy.discard(task)
        self._service.stir()

    async def _hold(self, claim: Claim) -> None:
        """Do the work while the lease lasts. If the server stops, the work is due again at once."""
        db, key = self._service.db, claim.key
        structlog.contextvars.bind_contextvars(work=key.kind, repo_id=key.repo_id, pull=key.pull)
        working = asyncio.create_task(self._attempt(claim))
        outcome: tuple[float | None, str | None] = (0, None)
        try:
            try:
                while not (await asyncio.wait([working], timeout=queue.LEASE_SECONDS / 3))[0]:
                    if not await db.run(queue.renew, claim):
                        log.warning("the lease has passed to another process; stopping")
                        return
                outcome = working.result()
            finally:
                working.cancel()
                await asyncio.wait([working])
                await db.run(queue.release, claim, *outcome)
        except StoreError as error:
            log.error("cannot keep the lease; the work is due again when it ends", error=str(error))

    async def _attempt(self, claim: Claim) -> tuple[float | None, str | None]:
        kind = claim.key.kind
        try:
            again_in = await self._handlers[kind](self._service, claim.key)
        except Gone as error:
            log.info("dropping work", why=str(error))
            again_in = None
        except RateLimited as limit:
            log.info("waiting for the rate limit", seconds=round(limit.seconds))
            again_in = limit.seconds + random.random()
        except Exception as error:
            expected = isinstance(error, GitHubError | GitError | StoreError | TryAgain)
            wait = back_off(claim.failures)
            log.warning("pass failed", error=str(error), again_in=round(wait, 1), exc_info=not expected)
            metrics.PASSES.labels(kind, "failed").inc()
            return wait, str(error)[:500].replace("\0", "") or type(error).__name__
        metrics.PASSES.labels(kind, "done").inc()
        return again_in, None
