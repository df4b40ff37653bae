"""A cache of GitHub's answers about access, and an hourly limit on the checks that visitors can cause.

Neither needs to be exact, so each replica has its own.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum

import cachetools

from bot.model.pulls import Repo

# Every limit is for one installation and one hour.
REFUSALS_FOR_STRANGERS, REFUSALS_FOR_A_STRANGER, REFUSALS_FOR_A_MEMBER = 200, 40, 400
CHECKS_FOR_LISTS, CHECKS_BY_NAME_FOR_ONE, UNCACHED_CHECKS_FOR_ONE = 1000, 600, 200
# A reserve, so that strangers who use up the limit cannot shut out a member on a first visit.
SPARE_CHECKS, SPARE_CHECKS_FOR_ONE = 100, 2
_Limits = dict[tuple[int, str, int | None], int]
"""The most that may be spent, by installation, kind of check, and account or None for all."""


class Freshness(Enum):
    """The greatest age, in seconds, at which a cached yes and a cached no may be used."""

    NOW = (0, 30)
    RECENT = (30, 30)
    FOR_LISTS = (300, 1800)


@dataclass(frozen=True)
class InstallationRepos:
    """One installation's repositories."""

    until: float
    repos: Mapping[int, Repo] = field(default_factory=dict)
    visibility_versions: Mapping[int, int] = field(default_factory=dict)
    """As stored before GitHub was asked. If one has risen since, that repository may have become private."""
    unreachable: bool = False
    """GitHub did not answer, so nothing is known of any of them."""


class AccessCache:
    def __init__(self) -> None:
        self.listings: dict[int, InstallationRepos] = {}
        self.listing_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._answers: cachetools.LRUCache[tuple[int, int | str], tuple[float, int]] = cachetools.LRUCache(
            20_000
        )
        self._members: cachetools.LRUCache[tuple[int, int], bool] = cachetools.LRUCache(10_000)
        self._spent: Counter[tuple[int, str, int | None]] = Counter()
        self._hour_began = 0.0

    def is_member(self, installation: int, account: int) -> bool:
        """Whether the account has been admitted to anything of this installation's."""
        return (installation, account) in self._members

    def _has_room(self, limits: _Limits) -> bool:
        return all(self._spent[key] < most for key, most in limits.items())

    def _refusals(self, installation: int, account: int, for_list: bool, scarce: bool) -> _Limits | None:
        """Choose the limits that a refusal would count against. None if they leave no room for the check.

        Lists may use only half, which leaves the rest for pages that someone asks for by name.
        """
        share, own = 2 if for_list else 1, (installation, "refusal", account)
        choices: list[_Limits]
        if self.is_member(installation, account):
            choices = [] if scarce and for_list else [{own: REFUSALS_FOR_A_MEMBER // share}]
        else:
            usual: _Limits = {(installation, "refusal", None): REFUSALS_FOR_STRANGERS // share}
            spare: _Limits = {
                (installation, "spare", None): SPARE_CHECKS,
                (installation, "spare", account): SPARE_CHECKS_FOR_ONE,
            }
            pools = [usual] * (not scarce) + [spare] * (not for_list)
            choices = [pool | {own: REFUSALS_FOR_A_STRANGER // share} for pool in pools]
        return next(filter(self._has_room, choices), None)

    async def ask(
        self,
        installation: int,
        account: int,
        about: int | str,
        freshness: Freshness,
        now: float,
        read: Callable[[], Awaitable[int]],
        scarce: bool = False,
    ) -> int:
        """Return a cached answer, or call `read`. 0 means no, or that the hourly limit is reached.

        `scarce` says that GitHub's own budget, which all replicas share, is running low.
        """
        if now - self._hour_began >= 3600:
            self._spent, self._hour_began = Counter(), now
        spent, by_name = self._spent, (installation, "by name", account)
        if freshness is Freshness.NOW and spent[by_name] >= UNCACHED_CHECKS_FOR_ONE:
            freshness = Freshness.RECENT
        at, answer = self._answers.get((account, about), (0.0, 0))
        if now - at < freshness.value[0 if answer else 1]:
            return answer
        checks: _Limits = {by_name: CHECKS_BY_NAME_FOR_ONE}
        if for_list := freshness is Freshness.FOR_LISTS:
            checks = {(installation, "list", None): CHECKS_FOR_LISTS}
        refusals = self._refusals(installation, account, for_list, scarce)
        if refusals is None or not self._has_room(checks):
            return 0
        # Paid beforehand, so that requests side by side cannot all slip under the limit.
        spent.update([*refusals, *checks])
        answer = await read()
        self._answers[account, about] = (now, answer)
        if answer:
            spent.subtract(list(refusals))
            self._members[installation, account] = True
        return answer
