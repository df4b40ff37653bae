"""Who may read a repository's pages, and who is an admin."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import structlog

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github import visibility
from bot.github.app import App
from bot.github.errors import GitHubError, Gone, Refused, Unavailable
from bot.github.members import belongs
from bot.model.modes import EffectiveModes
from bot.model.people import Account, Role
from bot.model.pulls import Repo
from bot.service.controls import mode_store
from bot.service.dashboard import queries as page_queries
from bot.service.dashboard.access_cache import AccessCache, Freshness, InstallationRepos
from bot.service.runtime.context import Clock, RepoContexts
from bot.store import repos
from bot.store.database import Database
from bot.store.repos import KnownRepo

log = structlog.get_logger()
REMEMBER_SECONDS = 30
RETRY_SECONDS = 2
TIMEOUT_SECONDS = 10
SCARCE = 0.5
"""With less of an installation's REST budget left, visitors get only the checks that they need."""
_AT_ONCE = 8


class AccessUnknown(Unavailable):
    """GitHub cannot be reached, so it is not known what this visitor may see."""


@dataclass(frozen=True)
class Visibility:
    """What GitHub has just said of some repositories. Access treats doubt as private; pages do not say so."""

    private: Collection[int] = ()
    """Those that it listed as private."""
    unreachable: bool = False
    """It did not answer for some of them."""


@dataclass(frozen=True)
class Access:
    """One visitor's rights to a repository that they may see."""

    repo: Repo
    visibility: Visibility
    member: bool = False
    manager: bool = False
    """An admin of this repository, or of the server."""
    admin: bool = False


@dataclass(frozen=True)
class View:
    """The repositories that a visitor's lists, totals and charts may draw on."""

    admin: bool
    repos: Mapping[int, Repo]
    member_of: Collection[int]
    """The repositories of which the visitor is a member, among those for which that was checked."""
    visibility: Visibility


class AccessControl:
    """Decides what a visitor may see. It caches what GitHub says, so all pages share one."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        settings: Settings,
        app: App,
        contexts: RepoContexts,
        clock: Clock,
    ) -> None:
        self._db = db
        self._config = config
        self._settings = settings
        self._app = app
        self._contexts = contexts
        self._clock = clock
        self._cache = AccessCache()
        self._admins = [*config.admins, *settings.admins]

    def add_admin(self, account_id: int) -> None:
        self._admins.append(account_id)

    def _now(self) -> float:
        return self._clock().timestamp()

    async def _listing(self, installation: int) -> InstallationRepos:
        """List an installation's repositories, with a cache.

        A longer list is cached for longer, so that it costs at most two calls a minute. So is a failure,
        except a short list's first in a row, which is usually a passing one.
        """
        cache, db = self._cache, self._db
        async with cache.listing_locks[installation]:
            if (last := cache.listings.get(installation)) and self._now() < last.until:
                return last
            size, versions = (
                await db.run(page_queries.repo_count, installation),
                await db.run(repos.visibility_versions),
            )
            now, listed, unreachable = self._now(), {}, False
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS + 2 * (size // visibility.PER_CALL)):
                    listed = await visibility.listed_repos(self._app.client(installation))
            except Gone:
                pass
            except (GitHubError, TimeoutError) as error:
                log.warning("cannot tell which repositories are public", error=str(error))
                unreachable = not isinstance(error, Refused)
            seconds = REMEMBER_SECONDS * (1 + max(size, len(listed)) // visibility.PER_CALL)
            if unreachable and size < visibility.PER_CALL and not (last and last.unreachable):
                # From now, so that the requests that waited for the lock share this failure.
                now, seconds = self._now(), RETRY_SECONDS
            own = {id: count for id, count in versions.items() if id in listed}
            listing = cache.listings[installation] = InstallationRepos(
                now + seconds, listed, own, unreachable
            )
            return listing

    async def _with_visibility(self, known: Collection[KnownRepo]) -> tuple[dict[int, Repo], Visibility]:
        """Find which of these repositories are public.

        One counts as private unless GitHub has just listed it as public, and nothing has suggested
        otherwise since.
        """
        ids = list({one.installation for one in known})
        listings = dict(zip(ids, await asyncio.gather(*map(self._listing, ids)), strict=True))
        versions, found = await self._db.run(repos.visibility_versions), {}
        for one in known:
            listing = listings[one.installation]
            repo = listing.repos.get(one.id)
            if repo is None:
                repo = Repo(one.id, one.name, f"{self._settings.web_url}/{one.name}", private=True)
            maybe_private = versions.get(one.id) != listing.visibility_versions.get(one.id)
            found[one.id] = replace(repo, name=one.name, private=repo.private or maybe_private)
        private = {id for one in listings.values() for id, repo in one.repos.items() if repo.private}
        return found, Visibility(private, any(one.unreachable for one in listings.values()))

    async def fail_in_outage(self) -> None:
        """Raise AccessUnknown if GitHub cannot be reached. Call it before telling anyone "not found".

        It does not depend on what was asked for, so its answer shows nothing of what exists.
        """
        installations = await self._db.run(page_queries.installations)
        if any(one.unreachable for one in await asyncio.gather(*map(self._listing, installations))):
            raise AccessUnknown("it is not known which repositories are public")

    async def _read_role(self, known: KnownRepo, account: Account) -> Role:
        """Ask GitHub for an account's role in a repository. NONE for anyone who is not a member."""
        context = await self._contexts.open(known)
        try:
            repo = await context.reader.repo()
            role = await context.reader.role(account) if repo.id == known.id else None
        except (Gone, Refused):
            return Role.NONE
        if role is None or repo.private or role > Role.READ:
            return role or Role.NONE
        # On a public repository GitHub gives every stranger the role `read`.
        return Role.READ if await belongs(context.client, repo.owner, account) else Role.NONE

    async def _ask(
        self,
        installation: int,
        account: Account,
        about: int | str,
        freshness: Freshness,
        read: Callable[[], Awaitable[int]],
    ) -> int:
        async def read_in_time() -> int:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    return await read()
            except TimeoutError:
                raise Unavailable("GitHub took too long over someone's rights") from None

        scarce = self._app.client(installation).limits.left("rest") < SCARCE
        return await self._cache.ask(
            installation, account.id, about, freshness, self._now(), read_in_time, scarce
        )

    async def _role(self, known: KnownRepo, account: Account, freshness: Freshness) -> Role:
        read = partial(self._read_role, known, account)
        return Role(await self._ask(known.installation, account, known.id, freshness, read))

    async def _is_in(
        self,
        group: str,
        account: Account,
        freshness: Freshness,
        active: Collection[KnownRepo],
        strict: bool = False,
    ) -> bool:
        """Whether an account belongs to an organisation or a team.

        Only that organisation's installation can tell. If it does not answer, that is a no, or with `strict`
        raises AccessUnknown.
        """
        org, _, slug = group.partition("/")
        if (known := next((one for one in active if one.name.lower().startswith(f"{org}/")), None)) is None:
            return False

        async def read() -> int:
            context = await self._contexts.open(known)
            return await (
                context.reader.is_member(account, group) if slug else belongs(context.client, org, account)
            )

        try:
            return bool(await self._ask(known.installation, account, group, freshness, read))
        except GitHubError as error:
            log.warning("cannot read a membership", group=group, error=str(error))
            if strict and isinstance(error, Unavailable):
                raise AccessUnknown(str(error)) from error
            return False

    async def teams_of(self, visitor: Account, teams: Collection[str]) -> list[str]:
        """Select the teams that the visitor is in. An outsider costs only one check for each organisation."""
        active = await self._db.run(page_queries.known_repos) if teams else []
        is_in = partial(self._is_in, account=visitor, freshness=Freshness.FOR_LISTS, active=active)
        orgs = [org for org in {team.partition("/")[0] for team in teams} if await is_in(org)]
        asked = [team for team in teams if team.partition("/")[0] in orgs]
        return list(compress(asked, await asyncio.gather(*map(is_in, asked))))

    async def maintained_by(self, visitor: Account, repo_ids: Collection[int]) -> list[int]:
        """Select the repositories to which the visitor is known to have write access."""
        active = await self._db.run(page_queries.known_repos) if repo_ids else []
        asked, slots = [one for one in active if one.id in repo_ids], asyncio.Semaphore(_AT_ONCE)

        async def may_write(known: KnownRepo) -> bool:
            async with slots:
                try:
                    return await self._role(known, visitor, Freshness.FOR_LISTS) >= Role.WRITE
                except GitHubError:
                    return False

        return [one.id for one in compress(asked, await asyncio.gather(*map(may_write, asked)))]

    async def is_admin(
        self, visitor: Account | None, freshness: Freshness = Freshness.RECENT, strict: bool = False
    ) -> bool:
        """Whether the visitor is one of the server's admins.

        One who is named by id needs no call to GitHub. With `strict`, doubt raises AccessUnknown.
        """
        if visitor is None or visitor.id in self._admins:
            return visitor is not None
        teams = [team for team in self._admins if isinstance(team, str)]
        active = await self._db.run(page_queries.known_repos) if teams else []
        for team in teams:
            if await self._is_in(team, visitor, freshness, active, strict):
                return True
        return False

    def _is_members_only(self, repo: Repo, effective: EffectiveModes) -> bool:
        """Whether only members may see a repository: it is private, or no feature is live on it."""
        modes = (self._config.mode(repo.name, one) for one in effective.features("live"))
        return repo.private or "live" not in modes

    async def _repo_and_restriction(
        self, known: KnownRepo, members_only: bool
    ) -> tuple[Repo, Visibility, bool]:
        """Get a repository, its visibility, and whether only its members may see the page."""
        listed, told = await self._with_visibility([known])
        repo = listed[known.id]
        return (
            repo,
            told,
            members_only or self._is_members_only(repo, await self._db.run(mode_store.find, known.id)),
        )

    async def admit(
        self, repo_id: int, visitor: Account | None, members_only: bool, freshness: Freshness = Freshness.NOW
    ) -> Repo | None:
        """Get the repository if this visitor may read its page. Raises GitHubError if that cannot be told."""
        if members_only and visitor is None:
            return None
        if (known := await self._db.run(repos.find, repo_id)) is None:
            return None
        repo, _, restricted = await self._repo_and_restriction(known, members_only)
        if not restricted or await self.is_admin(visitor, Freshness.FOR_LISTS):
            return repo
        return repo if visitor and await self._role(known, visitor, freshness) else None

    async def named(self, name: str, visitor: Account | None, members_only: bool = False) -> Access | None:
        """Get a visitor's access to `owner/name`, or None if they may not see it.

        Names can be guessed, so a stranger's answer must not depend on whether the repository exists. In an
        outage every refusal raises AccessUnknown, and if only the stranger's role cannot be read, none does.
        """
        known = await self._db.run(repos.named, name)
        if (access := await self._access(known, visitor, members_only)) is None:
            await self.fail_in_outage()
        return access

    async def numbered(self, repo_id: int, visitor: Account | None) -> Access | None:
        """Like `named`, for a repository's id."""
        if (access := await self._access(await self._db.run(repos.find, repo_id), visitor, False)) is None:
            await self.fail_in_outage()
        return access

    async def _access(
        self, known: KnownRepo | None, visitor: Account | None, members_only: bool
    ) -> Access | None:
        if known is None:
            return None
        (repo, told, restricted), role = await self._repo_and_restriction(known, members_only), Role.NONE
        if await self.is_admin(visitor, Freshness.FOR_LISTS):
            return Access(repo, told, True, True, True)
        try:
            if visitor:
                role = await self._role(
                    known, visitor, Freshness.RECENT if restricted else Freshness.FOR_LISTS
                )
        except GitHubError:
            if restricted and visitor and self._cache.is_member(known.installation, visitor.id):
                raise
        return Access(repo, told, bool(role), role == Role.ADMIN) if role or not restricted else None

    async def view(self, visitor: Account | None, also: Collection[int] = ()) -> View:
        """Find all the repositories that a visitor may see.

        Membership is checked only where it decides whether a repository is seen at all, and for the ids in
        `also`. Raises AccessUnknown if an outage leaves nothing to show.
        """
        active = await self._db.run(page_queries.known_repos)
        listed, told = await self._with_visibility(active)
        if await self.is_admin(visitor, Freshness.FOR_LISTS):
            return View(True, listed, listed.keys(), told)
        modes = await self._db.run(mode_store.every)
        restricted = {
            id
            for id, repo in listed.items()
            if self._is_members_only(repo, modes.get(id) or EffectiveModes())
        }
        member_of, unread, slots = set(), set(), asyncio.Semaphore(_AT_ONCE)

        async def check(known: KnownRepo, account: Account) -> None:
            async with slots:
                try:
                    if await self._role(known, account, Freshness.FOR_LISTS):
                        member_of.add(known.id)
                except GitHubError:
                    # A stranger is not to learn that there was something to ask about.
                    if self._cache.is_member(known.installation, account.id):
                        unread.add(known.id)

        if visitor:
            await asyncio.gather(
                *(check(one, visitor) for one in active if one.id in restricted or one.id in also)
            )
        hidden = restricted - member_of
        shown = {id: repo for id, repo in listed.items() if id not in hidden}
        told = replace(told, unreachable=told.unreachable or bool(unread))
        if told.unreachable and not shown:
            raise AccessUnknown("no repository is known to be visible")
        return View(False, shown, member_of, told)
