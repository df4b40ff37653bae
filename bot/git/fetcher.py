"""Fetches commits in the background, so that a slow git host holds up only the work that needs them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from pathlib import Path

from bot.git.repository import GitError, Remote, Repository

PATIENCE_SECONDS = 5.0
# Each clone uses one thread at a time, so this many fetches can hang before a healthy one has to wait.
_THREADS = ThreadPoolExecutor(256, "git-fetch")
RemoteSource = Callable[[], Awaitable[Remote]]


class SlowFetch(GitError):
    """The caller has stopped waiting. The task in `fetch` continues in the background."""

    def __init__(self, fetch: asyncio.Task[None]) -> None:
        super().__init__("git fetch is still waiting for the git host")
        self.fetch = fetch


class Fetcher:
    def __init__(self) -> None:
        self._locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._fetching_since: dict[Path, float] = {}
        self._fetches: dict[tuple[Path, frozenset[str]], asyncio.Task[None]] = {}

    async def fetch(self, path: Path, remote: RemoteSource, commits: Sequence[str], *, patient: bool) -> None:
        """Fetch commits into the clone at `path`. Raises GitError.

        Unless `patient`, raises SlowFetch once this fetch, or one ahead of it, has taken PATIENCE_SECONDS.
        `remote` is called when the fetch starts, so that its token is fresh.
        """
        if not (missing := await asyncio.to_thread(lambda: Repository.create(path).missing(*commits))):
            return
        fetch, now = self._start(path, remote, missing), time.monotonic()
        left = self._fetching_since.get(path, now) + PATIENCE_SECONDS - now
        await asyncio.wait([fetch], timeout=None if patient else max(0, left))
        if not fetch.done():
            raise SlowFetch(fetch)
        fetch.result()

    def _start(self, path: Path, remote: RemoteSource, commits: Sequence[str]) -> asyncio.Task[None]:
        """Start a fetch, or join the one that is already fetching the same commits."""

        def forget(fetch: asyncio.Task[None]) -> None:
            del self._fetches[key]
            if not fetch.cancelled():
                # Mark the error as seen: its callers may have left, and will get it when they retry.
                fetch.exception()

        if (key := (path, frozenset(commits))) not in self._fetches:
            # Use an empty context, because the fetch outlives the lease of the caller that started it.
            self._fetches[key] = asyncio.create_task(self._fetch(path, remote, commits), context=Context())
            self._fetches[key].add_done_callback(forget)
        return self._fetches[key]

    async def _fetch(self, path: Path, remote: RemoteSource, commits: Sequence[str]) -> None:
        async with self._locks[path]:
            self._fetching_since[path] = time.monotonic()
            try:
                fetching = _THREADS.submit(Repository(path).fetch_commits, await remote(), *commits)
                await asyncio.wrap_future(fetching)
            finally:
                del self._fetching_since[path]

    async def close(self) -> None:
        """Cancel the unfinished fetches. The server ends git's processes separately as it stops."""
        for fetch in (fetches := list(self._fetches.values())):
            fetch.cancel()
        await asyncio.gather(*fetches, return_exceptions=True)
