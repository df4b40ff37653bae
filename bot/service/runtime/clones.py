"""Our own clones of repositories, for the questions that only git can answer."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import Context
from pathlib import Path
from typing import TypeVar

import structlog

from bot.git import Repository
from bot.git.fetcher import Fetcher, RemoteSource, SlowFetch
from bot.git.waits import waiting_for
from bot.model.pulls import Repo
from bot.service.runtime import leases
from bot.store import work_queue
from bot.store.database import Database
from bot.store.work_queue import Key

log = structlog.get_logger()
Result = TypeVar("Result")


class Clones:
    """Keeps one bare clone of each repository, and runs git on it."""

    def __init__(self, folder: Path, db: Database, wake_workers: Callable[[], None]) -> None:
        self._folder, self._db, self._wake_workers = folder, db, wake_workers
        self._fetcher = Fetcher()
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._wake_ups: dict[tuple[Key, asyncio.Task[None]], asyncio.Task[None]] = {}

    async def run(
        self, repo: Repo, remote: RemoteSource, commits: Sequence[str], action: Callable[[Repository], Result]
    ) -> Result:
        """Run `action` on the repository's clone, once these commits are in it. Raises GitError.

        Queued work waits only a few seconds for the fetch, so that it can still act on a hold. It then gets
        SlowFetch, and is made due again when the commits arrive. A command in a terminal waits to the end.
        """
        path, key = self._folder / f"{repo.id}.git", leases.current_key()
        try:
            with waiting_for(repo.url):
                await self._fetcher.fetch(path, remote, commits, patient=key is None)
        except SlowFetch as slow:
            if key and (waiter := (key, slow.fetch)) not in self._wake_ups:
                self._wake_ups[waiter] = asyncio.create_task(self._wake_after(*waiter), context=Context())
            raise
        async with self._locks[repo.id]:
            return await asyncio.to_thread(action, Repository(path))

    async def _wake_after(self, key: Key, fetch: asyncio.Task[None]) -> None:
        try:
            await asyncio.shield(fetch)
            await self._db.run(work_queue.make_due, key)
            self._wake_workers()
        except Exception as error:
            log.warning("a slow fetch failed", repo_id=key.repo_id, pull=key.pull, error=str(error))
        finally:
            del self._wake_ups[key, fetch]

    async def close(self) -> None:
        await self._fetcher.close()
        await asyncio.gather(*self._wake_ups.values(), return_exceptions=True)
