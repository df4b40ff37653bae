"""Answers whether someone is in a team, from a short-lived cache that the replicas keep in step."""

from collections.abc import Awaitable, Callable, Collection

import cachetools

from bot.github.app import App
from bot.model.snapshot import Question
from bot.service.cla.companies import in_listed_team
from bot.service.runtime.context import RepoContext
from bot.service.runtime.replica import Replica
from bot.store import replicas
from bot.store.database import Database

_Key = tuple[int, str, int]
_KEPT_SECONDS = 300


def _subject(key: _Key) -> str:
    return "member " + " ".join(map(str, key))


class Memberships:
    def __init__(self, db: Database, replica: Replica, members_app: App) -> None:
        self._db, self._replica, self._members_app = db, replica, members_app
        self._cache: cachetools.TTLCache[_Key, bool] = cachetools.TTLCache(20_000, _KEPT_SECONDS)

    async def _answer(self, key: _Key, fresh: bool, read: Callable[[], Awaitable[bool]]) -> bool:
        if not fresh and (cached := self._cache.get(key)) is not None:
            return cached
        member = await read()
        # Another replica must not go on answering the opposite of what was read afresh.
        if fresh and self._replica.count > 1 and self._cache.get(key) != member:
            await self._db.run(replicas.announce_change, _subject(key))
        self._cache[key] = member
        return member

    async def is_member(self, context: RepoContext, question: Question) -> bool:
        """Whether the account is in a team or an organisation that the repository's rules name."""
        account, team = question.account, question.subject
        assert account
        key = (context.known.installation, team, account.id)
        return await self._answer(key, question.fresh, lambda: context.reader.is_member(account, team))

    async def is_listed(self, question: Question) -> bool:
        """Whether the account is in a team on a company's CLA list."""
        account, (team, org_id) = question.account, question.subject.split()
        assert account
        key = (int(org_id), question.subject, account.id)
        return await self._answer(
            key, question.fresh, lambda: in_listed_team(self._members_app, account, team, int(org_id))
        )

    def forget(self, changes: Collection[str]) -> None:
        """Drop the answers that these announced changes make stale."""
        if any(subject.startswith("member ") for subject in changes):
            for key in [key for key in self._cache if _subject(key) in changes]:
                self._cache.pop(key, None)
