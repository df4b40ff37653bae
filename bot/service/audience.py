"""Who may read a repository's pages."""

from typing import Any

import cachetools

from bot.github.errors import Gone, Refused
from bot.github.members import belongs
from bot.model.people import Account, Role
from bot.model.pulls import Repo
from bot.service.context import Service, Visit
from bot.store import repos

REMEMBER_SECONDS = 30


class Audience:
    """A member's right is read for every request. What strangers can ask is remembered for a moment,
    so that they cannot spend the installation's API budget."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._repos: cachetools.TTLCache[int, Repo | None] = self._memory()
        self._refused: cachetools.TTLCache[tuple[int, int], bool] = self._memory()

    def _memory(self) -> cachetools.TTLCache[Any, Any]:
        return cachetools.TTLCache(10_000, REMEMBER_SECONDS, lambda: self._service.now().timestamp())

    async def _read_repo(self, visit: Visit) -> Repo | None:
        try:
            repo: Repo | None = await visit.reader.repo()
        except (Gone, Refused):
            repo = None
        repo = self._repos[visit.known.id] = repo if repo and repo.id == visit.known.id else None
        return repo

    async def _is_member(self, visit: Visit, repo: Repo, account: Account) -> bool:
        try:
            role = await visit.reader.role(account)
        except (Gone, Refused):
            return False
        if repo.private:
            return role >= Role.READ
        # On a public repository GitHub gives every stranger the role `read`.
        return role > Role.READ or await belongs(visit.client, repo.owner, account)

    async def admit(self, repo_id: int, visitor: Account | None, members_only: bool) -> Repo | None:
        """The repository, if this visitor may read the page. Raises GitHubError if that cannot be told."""
        if members_only and visitor is None:
            return None
        if (known := await self._service.db.run(repos.find, repo_id)) is None:
            return None
        visit = await self._service.visit(known)
        try:
            repo, fresh = self._repos[repo_id], False
        except KeyError:
            repo, fresh = await self._read_repo(visit), True
        if repo is None or not (repo.private or members_only):
            return repo
        if visitor is None or (repo_id, visitor.id) in self._refused:
            return None
        # What `read` means depends on whether the repository is private now.
        repo = repo if fresh else await self._read_repo(visit)
        if repo and await self._is_member(visit, repo, visitor):
            return repo
        self._refused[repo_id, visitor.id] = True
        return None
