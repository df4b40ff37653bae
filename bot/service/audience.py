"""Who may read a repository's pages, and who is an admin."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import structlog

from bot.github import visibility
from bot.github.errors import GitHubError, Gone, Refused, Unavailable
from bot.github.members import belongs
from bot.model.modes import FEATURES, Standing
from bot.model.people import Account, Role
from bot.model.pulls import Repo
from bot.service.access_memory import AccessMemory, Freshness, Listing
from bot.service.context import Service
from bot.store import overview, private_signs, repos, standings
from bot.store.repos import KnownRepo

log = structlog.get_logger()
REMEMBER_SECONDS = 30
PATIENCE_SECONDS = 10
_AT_ONCE = 8
_MEMORIES: WeakKeyDictionary[Service, AccessMemory] = WeakKeyDictionary()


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


class Audience:
    """All instances for one service share what they remember."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._memory = _MEMORIES.setdefault(service, AccessMemory())

    def _now(self) -> float:
        return self._service.now().timestamp()

    async def _listing(self, installation: int) -> Listing:
        """A longer list is kept for longer, so that it costs two calls a minute however many there are."""
        memory = self._memory
        async with memory.listing_locks[installation]:
            last, now = memory.listings.get(installation), self._now()
            if last and now < last.until:
                return last
            signs = await self._service.db.run(private_signs.counts)
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    listed = await visibility.listed_repos(self._service.app.client(installation))
                calls = 1 + len(listed) // visibility.PER_CALL
                own = {id: count for id, count in signs.items() if id in listed}
                listing = Listing(now + REMEMBER_SECONDS * calls, listed, own)
            except Gone:
                listing = Listing(now + REMEMBER_SECONDS)
            except (GitHubError, TimeoutError) as error:
                log.warning("cannot tell which repositories are public", error=str(error))
                listing = Listing(now + REMEMBER_SECONDS)
            memory.listings[installation] = listing
            return listing

    async def _faces(self, known: Collection[KnownRepo]) -> dict[int, Repo]:
        """A repository is private unless GitHub has just listed it as public, with no sign against since."""
        ids = list({one.installation for one in known})
        listings = dict(zip(ids, await asyncio.gather(*map(self._listing, ids)), strict=True))
        signs, found = await self._service.db.run(private_signs.counts), {}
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

    async def _role(self, known: KnownRepo, account: Account, freshness: Freshness) -> Role:
        async def read() -> int:
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    return await self._read_role(known, account)
            except TimeoutError:
                raise Unavailable("GitHub took too long over someone's rights") from None

        return Role(
            await self._memory.ask(known.installation, account.id, known.id, freshness, self._now(), read)
        )

    async def _in_team(self, team: str, account: Account, freshness: Freshness) -> bool:
        prefix = team.partition("/")[0] + "/"
        active = await self._service.db.run(overview.known_repos)
        if (known := next((one for one in active if one.name.lower().startswith(prefix)), None)) is None:
            return False

        async def read() -> int:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await (await self._service.visit(known)).reader.is_member(account, team)

        try:
            return bool(
                await self._memory.ask(known.installation, account.id, team, freshness, self._now(), read)
            )
        except (GitHubError, TimeoutError) as error:
            log.warning("cannot read a team of admins", team=team, error=str(error))
            return False

    async def is_admin(self, visitor: Account | None, freshness: Freshness = Freshness.RECENT) -> bool:
        """An admin who is named by id needs no answer from GitHub."""
        admins = (*self._service.config.admins, *self._service.settings.admins)
        if visitor is None or visitor.id in admins:
            return visitor is not None
        for team in admins:
            if isinstance(team, str) and await self._in_team(team, visitor, freshness):
                return True
        return False

    def _is_closed(self, repo: Repo, standing: Standing | None) -> bool:
        """Where no feature is live, even the bot's presence is not public."""
        in_force = standing.features("live") if standing else FEATURES
        return repo.private or not any(
            self._service.config.mode(repo.name, one) == "live" for one in in_force
        )

    async def admit(
        self, repo_id: int, visitor: Account | None, members_only: bool, freshness: Freshness = Freshness.NOW
    ) -> Repo | None:
        """The repository, if this visitor may read the page. Raises GitHubError if that cannot be told."""
        if members_only and visitor is None:
            return None
        if (known := await self._service.db.run(repos.find, repo_id)) is None:
            return None
        repo = (await self._faces([known]))[repo_id]
        if not (repo.private or members_only) or await self.is_admin(visitor, Freshness.FOR_LISTS):
            return repo
        return repo if visitor and await self._role(known, visitor, freshness) else None

    async def named(
        self,
        name: str,
        visitor: Account | None,
        members_only: bool = False,
        freshness: Freshness = Freshness.RECENT,
    ) -> Access | None:
        """As `admit`, for `owner/name`. Names can be guessed, so to a stranger a failure is None too."""
        if (known := await self._service.db.run(overview.repo_named, name)) is None:
            return None
        repo, role = (await self._faces([known]))[known.id], Role.NONE
        closed = members_only or self._is_closed(repo, await self._service.db.run(standings.find, known.id))
        if await self.is_admin(visitor, freshness if freshness is Freshness.NOW else Freshness.FOR_LISTS):
            return Access(repo, True, True, True)
        try:
            if visitor:
                role = await self._role(known, visitor, freshness if closed else Freshness.FOR_LISTS)
        except GitHubError:
            if closed and visitor and self._memory.is_member(known.installation, visitor.id):
                raise
        return Access(repo, bool(role), role == Role.ADMIN) if role or not closed else None

    async def view(self, visitor: Account | None) -> View:
        active = await self._service.db.run(overview.known_repos)
        faces = await self._faces(active)
        if await self.is_admin(visitor, Freshness.FOR_LISTS):
            return View(True, faces, faces.keys())
        modes = await self._service.db.run(standings.every)
        closed = [one for one in active if self._is_closed(faces[one.id], modes.get(one.id))]
        member_of, turns = set(), asyncio.Semaphore(_AT_ONCE)

        async def check(known: KnownRepo, account: Account) -> None:
            async with turns:
                with suppress(GitHubError):
                    if await self._role(known, account, Freshness.FOR_LISTS):
                        member_of.add(known.id)

        if visitor:
            await asyncio.gather(*(check(one, visitor) for one in closed))
        hidden = {one.id for one in closed} - member_of
        return View(False, {id: repo for id, repo in faces.items() if id not in hidden}, member_of)
