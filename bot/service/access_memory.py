"""What GitHub lately said about access, and how much more visitors may make us ask.

It is only a cache and a brake, so each replica has its own.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum

import cachetools

from bot.model.pulls import Repo

# Each for one installation and one hour.
REFUSALS_FOR_STRANGERS, REFUSALS_FOR_A_STRANGER, REFUSALS_FOR_A_MEMBER = 200, 40, 400
CHECKS_FOR_LISTS = 1000


class Freshness(Enum):
    """How many seconds old a yes, and a no, may be."""

    NOW = (0, 30)
    RECENT = (30, 30)
    FOR_LISTS = (300, 1800)


@dataclass(frozen=True)
class Listing:
    """One installation's repositories."""

    until: float
    repos: Mapping[int, Repo] = field(default_factory=dict)
    signs: Mapping[int, int] = field(default_factory=dict)
    """The counts of `private_signs` from before GitHub was asked."""


class AccessMemory:
    def __init__(self) -> None:
        self.listings: dict[int, Listing] = {}
        self.listing_locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._answers: cachetools.LRUCache[tuple[int, int | str], tuple[float, int]] = cachetools.LRUCache(
            20_000
        )
        self._members: cachetools.LRUCache[tuple[int, int], bool] = cachetools.LRUCache(10_000)
        self._spent: Counter[tuple[int, int | str]] = Counter()
        self._hour_began = 0.0

    def is_member(self, installation: int, account: int) -> bool:
        """Whether the account has been admitted to anything of this installation's."""
        return (installation, account) in self._members

    def _limits(
        self, installation: int, account: int, freshness: Freshness
    ) -> dict[tuple[int, int | str], int]:
        """Lists may use only half, which leaves the rest for pages that someone asks for by name."""
        limits: dict[int | str, int] = {account: REFUSALS_FOR_A_STRANGER, "strangers": REFUSALS_FOR_STRANGERS}
        if self.is_member(installation, account):
            limits = {account: REFUSALS_FOR_A_MEMBER}
        share = 2 if freshness is Freshness.FOR_LISTS else 1
        return {(installation, who): most // share for who, most in limits.items()}

    async def ask(
        self,
        installation: int,
        account: int,
        about: int | str,
        freshness: Freshness,
        now: float,
        read: Callable[[], Awaitable[int]],
    ) -> int:
        """What `read` says or lately said. 0 is no, as is the answer once the hour's allowance is spent."""
        at, answer = self._answers.get((account, about), (0.0, 0))
        if now - at < freshness.value[0 if answer else 1]:
            return answer
        if now - self._hour_began >= 3600:
            self._spent, self._hour_began = Counter(), now
        spent, limits = self._spent, self._limits(installation, account, freshness)
        lists = {(installation, "lists"): CHECKS_FOR_LISTS} if freshness is Freshness.FOR_LISTS else {}
        if any(spent[who] >= most for who, most in [*limits.items(), *lists.items()]):
            return 0
        # Paid beforehand, so that requests side by side cannot all slip under the limit.
        spent.update([*limits, *lists])
        answer = await read()
        self._answers[account, about] = (now, answer)
        if answer:
            spent.subtract(list(limits))
            self._members[installation, account] = True
        return answer
