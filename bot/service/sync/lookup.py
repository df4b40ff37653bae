"""Finds a repository's mirror, checks that it belongs to that repository, and runs its git work."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from bot.config.mirror.schema import MirrorConfig, load_mirror
from bot.git import processes
from bot.github import guards
from bot.github.errors import Gone
from bot.github.pulls import PullsApi
from bot.mirror import Mirror, MirrorError, Refusal
from bot.mirror.remedies import runnable
from bot.mirror.sides import SideName
from bot.model.problems import InvalidFile
from bot.model.pulls import Repo
from bot.service.controls.pauses import unless_paused
from bot.service.runtime import leases
from bot.service.runtime.context import RepoContext
from bot.service.runtime.workers import TryAgain
from bot.service.sync import store as sync_store
from bot.service.sync.errors import SyncStep
from bot.text import mirror as text

Result = TypeVar("Result")
GUARD_SECONDS = 30


def is_address_of(url: str, repo: Repo) -> bool:
    """Whether a git URL is exactly the repository's own address on GitHub, scheme and port included."""

    def place(address: str) -> tuple[object, ...]:
        parts = urlsplit(address.lower())
        path = parts.path.removesuffix("/").removesuffix(".git")
        return parts.scheme, parts.netloc.rpartition("@")[2], path, parts.query, parts.fragment

    try:
        return place(url) == place(repo.url)
    except ValueError:
        return False


def _public_git_error(error: Exception) -> str:
    """Git's error from the public repository, by which the App tells whether to retry with a new token.

    Empty if commits were pushed before the error: the caller must hear of those, and retries by itself.
    """
    if not isinstance(error, MirrorError) or error.exported.commits:
        return ""
    from_git = error.kind in (Refusal.UNREACHABLE, Refusal.REJECTED) and "the public repository" in str(error)
    return str(error) if from_git else ""


@dataclass(frozen=True)
class Mirrored:
    """A repository with its mirror."""

    context: RepoContext
    repo: Repo
    config: MirrorConfig
    fetch: bool = True

    @property
    def as_fetched(self) -> "Mirrored":
        """A copy that does not fetch, for later steps of a sync that has fetched both sides."""
        return replace(self, fetch=False)

    @property
    def pulls_api(self) -> PullsApi:
        return PullsApi(self.context.client, self.repo, self.context.bot_login)

    @property
    def imports(self) -> bool:
        """Whether the internal repository is the source of truth, so that pull requests land by import."""
        return self.config.source_of_truth == "internal"

    def exports_to(self, branch: str) -> bool:
        """Whether only the mirror's exports may move this public branch."""
        return self.imports and self.config.internal_branch(branch) is not None

    async def _may_write(self, side: SideName) -> None:
        """Raise if a pause, a mode or another guard on writes to GitHub's API forbids this push."""
        repo_id = self.repo.id
        with (
            unless_paused(self.context.db, repo_id, "export" if side == "public" else "import"),
            self.context.only_if_live("mirror"),
        ):
            await guards.ask(f"a push to the {side} repository")

    async def run(self, branch: str, action: Callable[[Mirror], Result], *, dry_run: bool = False) -> Result:
        """Call `action` with the branch's mirror in a thread, checking the guards before each push.

        The App's token opens the whole installation, so it is sent only to this repository's own address.
        """
        run_with = partial(self._run, branch, action, dry_run)
        if not is_address_of(self.config.public.url, self.repo):
            return await run_with(None)
        return await self.context.app.run_git(self.context.known.installation, run_with, _public_git_error)

    async def _run(
        self, branch: str, action: Callable[[Mirror], Result], dry_run: bool, token: str | None
    ) -> Result:
        loop, given_up = asyncio.get_running_loop(), threading.Event()

        def guard(side: SideName) -> None:
            # Git's thread cannot be cancelled, so it may outlive the task that started it.
            if not given_up.is_set():
                asyncio.run_coroutine_threadsafe(self._may_write(side), loop).result(GUARD_SECONDS)
            if given_up.is_set():
                raise TryAgain("the work was stopped before this push")
            leases.ensure_held()

        cache = self.context.data_dir / "mirrors"
        mirror = Mirror(
            self.config,
            cache,
            token,
            branch,
            dry_run=dry_run,
            fetch=self.fetch,
            guard=guard,
            opens_pulls=False,
        )
        with processes.tethered():
            try:
                return await asyncio.to_thread(action, mirror)
            except MirrorError as error:
                if file := self.context.config.mirror_file(self.repo.name):
                    error.args = (runnable(str(error), file, self.config, branch),)
                raise
            finally:
                given_up.set()


@dataclass(frozen=True)
class MirrorLookup:
    """The result of looking for a repository's mirror."""

    mirrored: Mirrored | None
    step: SyncStep
    """Has a `reason` if there is a mirror that cannot be used now."""

    @property
    def is_configured(self) -> bool:
        return bool(self.mirrored or self.step.reason)


async def find_mirror(context: RepoContext) -> Mirrored | None:
    """The repository's mirror, or None. Raises MirrorError if it has one that must not be used."""
    known = context.known
    names = [
        name
        for file, name in (await context.db.run(sync_store.names_of, known.id)).items()
        if (listed := context.config.mirror_file(name)) and listed.name == file
    ]
    wanted_as = next((name for name in (known.name, *names) if context.config.mirror_file(name)), None)
    if wanted_as is None:
        return None
    # The stored name may be an old one, which GitHub follows to this repository or has given to another.
    repo = await context.reader.repo()
    if repo.id != known.id or repo.archived:
        raise Gone(f"{repo.name} is archived, or its name has passed to another repository")
    if (path := context.config.mirror_file(repo.name)) is None:
        detail = f"{wanted_as} is now {repo.name}; change the name under `mirrors`, and the mirror file's URL"
        raise MirrorError(Refusal.SETTINGS, detail, text.RENAMED)
    if (owner := await context.db.run(sync_store.claim, repo.name, path.name, repo.id)) != repo.id:
        detail = (
            f"{path.name} was in use for repository {owner}, and {repo.name} is now repository {repo.id}; "
            "if the new one is to take over, give the mirror file another name"
        )
        raise MirrorError(Refusal.SETTINGS, detail, text.NAME_TAKEN)
    try:
        return Mirrored(context, repo, await asyncio.to_thread(load_mirror, path))
    except InvalidFile as invalid:
        detail = f"the mirror file is broken: {invalid}"
        raise MirrorError(Refusal.SETTINGS, detail, text.MIRROR_FILE_BROKEN, retryable=True) from None
