"""What every loop needs: the settings, the database, the App, and the caches."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import aiohttp
import cachetools

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.git import GitError, Remote, Repository
from bot.github.app import App
from bot.github.client import Client
from bot.github.reader import Reader
from bot.model.pulls import Repo
from bot.model.snapshot import Proposal
from bot.policy.excerpts import with_needed_text
from bot.service.runtime.clones import Clones
from bot.service.runtime.replica import Replica, pause
from bot.service.runtime.timelines import LoadedTimeline, TimelineCopies
from bot.store.database import Database
from bot.store.repos import KnownRepo

__all__ = ["RECENT_SECONDS", "RepoContext", "Service", "pause"]

Result = TypeVar("Result")
RECENT_SECONDS = 300
_CACHED_FILE_BYTES = 16 * 1024 * 1024


class Service:
    def __init__(
        self,
        settings: Settings,
        config: ServerConfig,
        database: Database,
        session: aiohttp.ClientSession,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings = settings
        self.config = config
        self.db = database
        identity = (session, settings.api_url, settings.app_id, settings.private_key, config.writes_a_minute)
        self.app = App(*identity, accounts=config.served_accounts)
        self.members_app = App(*identity, permissions={"members": "read"})
        """Reads a company's team through its installation, served or not, with a token for nothing else."""
        self.agreements = config.read_agreements()
        self.replica = Replica(database, config, self.wake_workers)
        self._clock = clock
        self._listeners: list[asyncio.Event] = []
        self.clones = Clones(settings.data_dir / "clones", database, self.wake_workers)
        # Files are keyed by commit, so they never go stale. The rest is good for a few minutes.
        self.files: cachetools.LRUCache[tuple[int, str], bytes | None] = cachetools.LRUCache(
            _CACHED_FILE_BYTES, lambda content: 300 + len(content or b"")
        )
        self.others_files: cachetools.TTLCache[tuple[int, bool, str], bytes | None] = cachetools.TTLCache(
            1000, RECENT_SECONDS
        )
        self.members: cachetools.TTLCache[tuple[int, str, int], bool] = cachetools.TTLCache(
            20_000, RECENT_SECONDS
        )
        self.labels: cachetools.TTLCache[int, set[str]] = cachetools.TTLCache(1000, RECENT_SECONDS)
        self.proposals: cachetools.LRUCache[tuple[int, int, str, str, str], Proposal] = cachetools.LRUCache(
            200
        )

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock() + self.app.clock.skew, UTC)

    def listen(self) -> asyncio.Event:
        """An event that `stir` sets."""
        self._listeners.append(event := asyncio.Event())
        return event

    def wake_workers(self) -> None:
        """Tell the loops that the database has new work, so that they need not wait for their next poll."""
        for event in self._listeners:
            event.set()

    async def visit(
        self,
        known: KnownRepo,
        copy_timelines: bool = True,
        preloaded: Mapping[int, LoadedTimeline] | None = None,
    ) -> "RepoContext":
        app_id, login = await self.app.identify()
        client = self.app.client(known.installation)
        copies = (
            TimelineCopies(self.db, known.id, login, self.now, preloaded or {}) if copy_timelines else None
        )
        reader = Reader(client, known.name, app_id, partial(with_needed_text, bot_login=login), copies)
        return RepoContext(self, known, client, reader, app_id, login)


def _git_said(error: Exception) -> str:
    return str(error) if isinstance(error, GitError) else ""


@dataclass(frozen=True)
class RepoContext:
    """The service, at work on one repository."""

    service: Service
    known: KnownRepo
    client: Client
    reader: Reader
    app_id: int
    bot_login: str

    async def files(self, commit: str, *paths: str) -> dict[str, bytes | None]:
        cache, keys = self.service.files, {path: (self.known.id, f"{commit}:{path}") for path in paths}
        found = {path: cache[key] for path, key in keys.items() if key in cache}
        fetched = await self.reader.blobs([key[1] for path, key in keys.items() if path not in found])
        for path, key in keys.items():
            if path not in found:
                found[path] = cache[key] = fetched[key[1]]
        return found

    async def remote(self, repo: Repo) -> Remote:
        return Remote(f"{repo.url}.git", await self.service.app.token(self.known.installation))

    async def with_commits(
        self, repo: Repo, commits: list[str], action: Callable[[Repository], Result]
    ) -> Result:
        """Run git on our own clone of the repository, once these commits are in it. See `Clones.run`."""

        async def run(_token: str) -> Result:
            # The fetch may wait for its turn, so it asks for the token again as it starts.
            return await self.service.clones.run(repo, lambda: self.remote(repo), commits, action)

        return await self.service.app.run_git(self.known.installation, run, _git_said)
