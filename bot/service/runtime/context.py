"""What code needs in order to work on one repository: its GitHub client, its files and its clone."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import cachetools

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.git import GitError, Remote, Repository
from bot.github.app import App
from bot.github.client import Client
from bot.github.reader import Reader
from bot.model.modes import Feature
from bot.model.pulls import Repo
from bot.policy.commands.excerpts import with_needed_text
from bot.service.runtime.clones import Clones
from bot.service.runtime.others_files import OthersFiles
from bot.service.runtime.timelines import LoadedTimeline, TimelineCopies
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database
from bot.store.repos import KnownRepo

Result = TypeVar("Result")
Clock = Callable[[], datetime]
"""Gives the time, corrected to GitHub's."""
# Files are keyed by repository, commit and path, so they never go stale.
_FileCache = cachetools.LRUCache[tuple[int, str], bytes | None]
_CACHED_FILE_BYTES = 16 * 1024 * 1024


class ModeGuard(Protocol):
    """What a context needs of `controls.modes.ModeControl`."""

    def only_if_live(self, repo_id: int, *features: Feature) -> AbstractContextManager[None]: ...


def _git_said(error: Exception) -> str:
    return str(error) if isinstance(error, GitError) else ""


@dataclass(frozen=True)
class RepoContext:
    """One piece of work's access to one repository. `RepoContexts.open` makes it."""

    known: KnownRepo
    client: Client
    reader: Reader
    app: App
    app_id: int
    bot_login: str
    db: Database
    config: ServerConfig
    public_url: str | None
    data_dir: Path
    now: Clock
    wake_workers: Wakeup
    modes: ModeGuard
    clones: Clones
    file_cache: _FileCache
    others_files: OthersFiles

    def only_if_live(self, *features: Feature) -> AbstractContextManager[None]:
        """In this block, a write raises NotLive unless one of the features is live here at that moment."""
        return self.modes.only_if_live(self.known.id, *features)

    async def files(self, commit: str, *paths: str) -> dict[str, bytes | None]:
        """Read files at a commit, through the cache. A missing one is None."""
        cache, keys = self.file_cache, {path: (self.known.id, f"{commit}:{path}") for path in paths}
        found = {path: cache[key] for path, key in keys.items() if key in cache}
        fetched = await self.reader.blobs([key[1] for path, key in keys.items() if path not in found])
        for path, key in keys.items():
            if path not in found:
                found[path] = cache[key] = fetched[key[1]]
        return found

    async def remote(self, repo: Repo) -> Remote:
        return Remote(f"{repo.url}.git", await self.app.token(self.known.installation))

    async def with_commits(
        self, repo: Repo, commits: list[str], action: Callable[[Repository], Result]
    ) -> Result:
        """Run git on our own clone of the repository, once these commits are in it. See `Clones.run`."""

        async def run(_token: str) -> Result:
            # The fetch may wait for its turn, so it asks for the token again as it starts.
            return await self.clones.run(repo, lambda: self.remote(repo), commits, action)

        return await self.app.run_git(self.known.installation, run, _git_said)


class RepoContexts:
    """Opens a context for any repository, and owns the clones and the cached files that they share."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        settings: Settings,
        app: App,
        modes: ModeGuard,
        clock: Clock,
        wake_workers: Wakeup,
    ) -> None:
        self._db, self._app, self._clock = db, app, clock
        self.clones = Clones(settings.data_dir / "clones", db, wake_workers)
        self.others_files = OthersFiles()
        self._new_context = partial(
            RepoContext,
            app=app,
            db=db,
            config=config,
            public_url=settings.public_url,
            data_dir=settings.data_dir,
            now=clock,
            wake_workers=wake_workers,
            modes=modes,
            clones=self.clones,
            file_cache=_FileCache(_CACHED_FILE_BYTES, lambda content: 300 + len(content or b"")),
            others_files=self.others_files,
        )

    async def open(
        self,
        known: KnownRepo,
        copy_timelines: bool = True,
        preloaded: Mapping[int, LoadedTimeline] | None = None,
    ) -> RepoContext:
        """Open a context for one repository.

        `preloaded` has the timeline copies that the caller has just read, by pull request.
        """
        app_id, login = await self._app.identify()
        client = self._app.client(known.installation)
        copies = (
            TimelineCopies(self._db, known.id, login, self._clock, preloaded or {})
            if copy_timelines
            else None
        )
        reader = Reader(client, known.name, app_id, partial(with_needed_text, bot_login=login), copies)
        return self._new_context(known, client, reader, app_id=app_id, bot_login=login)
