"""Shows operators the work that is waiting for a git host. It has not failed, so nothing else would."""

import asyncio
from collections.abc import Callable, Iterable

import structlog

from bot.git.waits import HostWaits
from bot.service.runtime.logs import redact
from bot.store import audit, work_queue
from bot.store.database import Database, StoreError
from bot.store.work_queue import Claim

log = structlog.get_logger()
STALLED_SECONDS = 8.0
REPORT_SECONDS = 2.0


class StallReporter:
    """Notes on a piece of work's queue row that it has waited long for a git host."""

    def __init__(self, db: Database, under_way: Callable[[], Iterable[tuple[Claim, HostWaits]]]) -> None:
        self._db, self._under_way = db, under_way
        self._noted: set[tuple[work_queue.Key, str]] = set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            try:
                await self._report()
            except StoreError as error:
                log.warning("cannot note which work waits for a git host", error=str(error))

    async def _report(self) -> None:
        noted = set()
        for claim, waits in self._under_way():
            if stalled := waits.longer_than(STALLED_SECONDS):
                why = f"waiting for the git host of {', '.join(dict.fromkeys(wait.url for wait in stalled))}"
                await self._db.run(
                    work_queue.note_stall, claim, audit.storable(redact(why), 500), stalled[0].seconds
                )
                noted.add((claim.key, claim.owner))
            elif (claim.key, claim.owner) in self._noted:
                await self._db.run(work_queue.note_stall, claim, None)
        self._noted = noted
