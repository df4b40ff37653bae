"""Who may read a repository's pages, and who is an admin."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from weakref import WeakKeyDictionary

import structlog

from bot.github import visibility
from bot.github.errors import GitHubError, Gone, Refused, Unavailable
from bot.github.members import belongs
from bot.model.modes import EffectiveModes
from bot.model.people import Account, Role
from bot.model.pulls import Repo
from bot.service.controls import mode_store
from bot.service.dashboard import queries as page_queries
from bot.service.dashboard.access_cache import AccessCache, Freshness, InstallationRepos
from bot.service.runtime.context import Service
from bot.store import repos
from bot.store.repos import KnownRepo

log = structlog.get_logger()
REMEMBER_SECONDS = 30
PATIENCE_SECONDS = 10
SCARCE = 0.5
"""With less of an installation's REST budget left, visitors get only the checks that they need."""
_AT_ONCE = 8
_MEMORIES: WeakKeyDictionary[Service, AccessCache] = WeakKeyDictionary()


@dataclass(frozen=True)
class Access:
    """One visitor's rights to a repository that they may see."""

    repo: Repo
    member: bool = False
    manager: bool = False
    """An admin of this repository, or of the server."""
    admin: bool = False


@dataclass(frozen=True)
class View:
    """All that a visitor's lists, totals and charts may draw on."""

    admin: bool
    repos: Mapping[int, Repo]
    member_of: Collection[int]
    """Only of those where that had to be asked."""


class AccessControl:
    """All instances for one service share what they remember."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._memory = _MEMORIES.setdefault(service, AccessCache())

    def _now(self) -> float:
        return self._service.now().timestamp()

    async def _listing(self, installation: int) -> InstallationRepos:
        """A longer list is kept for longer, read or not, so that it costs two calls a minute however long."""
        memory, db = self._memory, self._service.db
        async with memory.listing_locks[installation]:
            if (last := memory.listings.get(installation)) and self._now() < last.until:
                return last
            size, signs = (
                await db.run(page_queries.repo_count, installation),
                await db.run(repos.visibility_versions),
            )
            now, listed = self._now(), {}
            try:
                async with asyncio.timeout(PATIENCE_SECONDS + 2 * (size // visibility.PER_CALL)):
                    listed = await visibility.listed_repos(self._service.app.client(installation))
            except Gone:
                pass
            except (GitHubError, TimeoutError) as error:
                log.warning("cannot tell which repositories are public", error=str(error))
            calls = 1 + max(size, len(listed)) // visibility.PER_CALL
            own = {id: count for id, count in signs.items() if id in listed}
            listing = memory.listings[installation] = InstallationRepos(
                now + REMEMBER_SECONDS * calls, listed, own
            )
            return listing

    async def _faces(self, known: Collection[KnownRepo]) -> dict[int, Repo]:
        """A repository is private unless GitHub has just listed it as public, with no sign against since."""
        ids = list({one.installation for one in known})
        listings = dict(zip(ids, await asyncio.gather(*map(self._listing, ids)), strict=True))
        signs, found = await self._service.db.run(repos.visibility_versions), {}
        for one in known:
            listing = listings[one.installation]
            repo = listing.repos.get(one.id)
            if repo is None:
                repo = Repo(one.id, one.name, f"{self._service.settings.web_url}/{one.name}", private=True)
            doubted = signs.get(one.id) != listing.signs.get(one.id)
            found[one.id] = replace(repo, name=one.name, private=repo.private or doubted)
        return found

    async def _read_role(self, known: KnownRepo, account: Account) -> Role:
        """NONE for anyone who is not a member."""
        visit = await self._service.visit(known)
        try:
            repo = await visit.reader.repo()
            role = await visit.reader.role(account) if repo.id == known.id else None
        except (Gone, Refused):
            return Role.NONE
        if role is None or repo.private or role > Role.READ:
            return role or Role.NONE
        # On a public repository GitHub gives every stranger the role `read`.
        return Role.READ if await belongs(visit.client, repo.owner, account) else Role.NONE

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
                async with asyncio.timeout(PATIENCE_SECONDS):
                    return await read()
            except TimeoutError:
                raise Unavailable("GitHub took too long over someone's rights") from None

        scarce = self._service.app.client(installation).limits.left("rest") < SCARCE
        return await self._memory.ask(
            installation, account.id, about, freshness, self._now(), read_in_time, scarce
        )

    async def _role(self, known: KnownRepo, account: Account, freshness: Freshness) -> Role:
        read = partial(self._read_role, known, account)
        return Role(await self._ask(known.installation, account, known.id, freshness, read))

    async def _is_in(
        self, group: str, account: Account, freshness: Freshness, active: Collection[KnownRepo]
    ) -> bool:
        """`group` is an organisation, or one of its teams. Only its own installation can tell."""
        org, _, slug = group.partition("/")
        if (known := next((one for one in active if one.name.lower().startswith(f"{org}/")), None)) is None:
            return False

        async def read() -> int:
            visit = await self._service.visit(known)
            return await (
                visit.reader.is_member(account, group) if slug else belongs(visit.client, org, account)
            )

        try:
            return bool(await self._ask(known.installation, account, group, freshness, read))
        except GitHubError as error:
            log.warning("cannot read a membership", group=group, error=str(error))
            return False

    async def teams_of(self, visitor: Account, teams: Collection[str]) -> list[str]:
        """Those that the visitor is in. An outsider costs only one check for each organisation."""
        active = await self._service.db.run(page_queries.known_repos) if teams else []
        is_in = partial(self._is_in, account=visitor, freshness=Freshness.FOR_LISTS, active=active)
        orgs = [org for org in {team.partition("/")[0] for team in teams} if await is_in(org)]
        asked = [team for team in teams if team.partition("/")[0] in orgs]
        return list(compress(asked, await asyncio.gather(*map(is_in, asked))))

    async def is_admin(self, visitor: Account | None, freshness: Freshness = Freshness.RECENT) -> bool:
        """An admin who is named by id needs no answer from GitHub."""
        admins = (*self._service.config.admins, *self._service.settings.admins)
        if visitor is None or visitor.id in admins:
            return visitor is not None
        teams = [team for team in admins if isinstance(team, str)]
        active = await self._service.db.run(page_queries.known_repos) if teams else []
        for team in teams:
            if await self._is_in(team, visitor, freshness, active):
                return True
        return False

    def _is_closed(self, repo: Repo, standing: EffectiveModes) -> bool:
        """Where no feature is live, even the bot's presence is not public."""
        modes = (self._service.config.mode(repo.name, one) for one in standing.features("live"))
        return repo.private or "live" not in modes

    async def _face(self, known: KnownRepo, members_only: bool) -> tuple[Repo, bool]:
        """With whether it is for members alone."""
        repo = (await self._faces([known]))[known.id]
        return repo, members_only or self._is_closed(
            repo, await self._service.db.run(mode_store.find, known.id)
        )

    async def admit(
        self, repo_id: int, visitor: Account | None, members_only: bool, freshness: Freshness = Freshness.NOW
    ) -> Repo | None:
        """The repository, if this visitor may read the page. Raises GitHubError if that cannot be told."""
        if members_only and visitor is None:
            return None
        if (known := await self._service.db.run(repos.find, repo_id)) is None:
            return None
        repo, closed = await self._face(known, members_only)
        if not closed or await self.is_admin(visitor, Freshness.FOR_LISTS):
            return repo
        return repo if visitor and await self._role(known, visitor, freshness) else None

    async def named(self, name: str, visitor: Account | None, members_only: bool = False) -> Access | None:
        """As `admit`, for `owner/name`. Names can be guessed, so to a stranger a failure is None too."""
        return await self._access(await self._service.db.run(repos.named, name), visitor, members_only)

    async def numbered(self, repo_id: int, visitor: Account | None) -> Access | None:
        """As `named`, for an id, which can be guessed too."""
        return await self._access(await self._service.db.run(repos.find, repo_id), visitor, False)

    async def _access(
        self, known: KnownRepo | None, visitor: Account | None, members_only: bool
    ) -> Access | None:
        if known is None:
            return None
        (repo, closed), role = await self._face(known, members_only), Role.NONE
        if await self.is_admin(visitor, Freshness.FOR_LISTS):
            return Access(repo, True, True, True)
        try:
            if visitor:
                role = await self._role(known, visitor, Freshness.RECENT if closed else Freshness.FOR_LISTS)
        except GitHubError:
            if closed and visitor and self._memory.is_member(known.installation, visitor.id):
                raise
        return Access(repo, bool(role), role == Role.ADMIN) if role or not closed else None

    async def view(self, visitor: Account | None, also: Collection[int] = ()) -> View:
        """Membership is asked for where it decides whether a repository is seen at all, and for `also`."""
        active = await self._service.db.run(page_queries.known_repos)
        faces = await self._faces(active)
        if await self.is_admin(visitor, Freshness.FOR_LISTS):
            return View(True, faces, faces.keys())
        modes = await self._service.db.run(mode_store.every)
        closed = {
            id for id, repo in faces.items() if self._is_closed(repo, modes.get(id) or EffectiveModes())
        }
        member_of, turns = set(), asyncio.Semaphore(_AT_ONCE)

        async def check(known: KnownRepo, account: Account) -> None:
            async with turns:
                with suppress(GitHubError):
                    if await self._role(known, account, Freshness.FOR_LISTS):
                        member_of.add(known.id)

        if visitor:
            await asyncio.gather(
                *(check(one, visitor) for one in active if one.id in closed or one.id in also)
            )
        hidden = closed - member_of
        return View(False, {id: repo for id, repo in faces.items() if id not in hidden}, member_of)
