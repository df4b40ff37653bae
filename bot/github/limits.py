"""Tracks one installation's rate limits: what GitHub has said of them, and our own pace.

A call that must wait raises instead of sleeping, so that a busy installation does not tie up a worker.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from bot.github.errors import Deferred, RateLimited, Unavailable
from bot.model.back_off import exponential_wait

Api = Literal["rest", "graphql"]
APIS: tuple[Api, ...] = ("rest", "graphql")
# GitHub's own figures.
WRITES_A_MINUTE, CONTENT_AN_HOUR, AT_ONCE = 80, 500, 100
RESERVE = 0.2
"""The share of each limit that is kept for work which cannot wait."""
FIRST_WAIT, LONGEST_WAIT = 60, 3600
# This is a context variable and not a parameter, because gidgethub's own methods lie between the caller and
# the request, and forward no arguments.
_can_wait = ContextVar("can_wait", default=False)


@contextmanager
def can_wait(whether: bool = True) -> Iterator[None]:
    """Mark the calls in this block as able to wait: they raise Deferred when only the reserve is left."""
    token = _can_wait.set(whether)
    try:
        yield
    finally:
        _can_wait.reset(token)


@dataclass(frozen=True)
class Cost:
    api: Api
    write: bool = False
    content: bool = False
    """Whether the call creates something of which people are notified."""


@dataclass(frozen=True)
class _Budget:
    limit: int
    remaining: int
    reset: int


class _Window:
    def __init__(self, seconds: int, most: float) -> None:
        self._seconds, self._most = seconds, most
        self.times: deque[float] = deque()
        self._end_of_line = 0.0

    def wait(self, share: float) -> float:
        now, allowed = time.monotonic(), max(1, round(self._most * share))
        while self.times and self.times[0] <= now - self._seconds:
            self.times.popleft()
        return self.times[-allowed] + self._seconds - now if len(self.times) >= allowed else 0

    def place_in_line(self, share: float) -> float:
        """Give each call a wait of its own, so that one free turn does not wake every waiting call."""
        if not (wait := self.wait(share)):
            return 0
        now, gap = time.monotonic(), self._seconds / (self._most * share)
        self._end_of_line = min(max(now + wait, self._end_of_line + gap), now + LONGEST_WAIT)
        return self._end_of_line - now


def _whole(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 19 else None


class Limits:
    """One installation's rate limits.

    GitHub does not report the pace, so each of `replicas()` takes an equal share of it.
    """

    def __init__(self, writes_a_minute: int, now: Callable[[], float], replicas: Callable[[], int]) -> None:
        self._now, self._replicas = now, replicas
        self._writes = _Window(60, writes_a_minute)
        self._content = _Window(3600, writes_a_minute * CONTENT_AN_HOUR / WRITES_A_MINUTE)
        self._budgets: dict[Api, _Budget] = {}
        self._blocked_until: dict[Api, float] = dict.fromkeys(APIS, 0.0)
        # Counted apart for reads and writes, since reads go on working while content is refused.
        self._strikes = {False: 0, True: 0}
        self._in_flight = 0
        self._landed = asyncio.Event()

    @property
    def _share(self) -> float:
        return 1 / max(1, self._replicas())

    def left(self, api: Api) -> float:
        """Return the share of the hour's budget that is left, which is all of it if GitHub sets no limit."""
        budget = self._budgets.get(api)
        return budget.remaining / budget.limit if budget and budget.reset > self._now() else 1

    def wait(self, cost: Cost, reserve: float = 0) -> float:
        """Return the seconds until such a call can be made and still leave `reserve` of each limit."""
        waits = [0, self._blocked_until[cost.api] - time.monotonic()]
        if self.left(cost.api) <= reserve:
            waits.append(min(self._budgets[cost.api].reset - self._now(), LONGEST_WAIT))
        return max(waits + [window.wait(self._share * (1 - reserve)) for window in self._windows(cost)])

    def _windows(self, cost: Cost) -> list[_Window]:
        return [self._writes] * cost.write + [self._content] * cost.content

    @asynccontextmanager
    async def turn(self, cost: Cost) -> AsyncIterator[None]:
        while self._in_flight >= max(1, AT_ONCE * (1 - RESERVE) * self._share):
            self._landed.clear()
            await self._landed.wait()
        if _can_wait.get() and (wait := self.wait(cost, RESERVE)):
            places = [window.place_in_line(self._share * (1 - RESERVE)) for window in self._windows(cost)]
            # Coming back costs a query, which must not come out of the reserve either.
            raise Deferred(max(wait, *places, self.wait(Cost("graphql"), RESERVE)))
        if wait := self.wait(cost):
            raise RateLimited(wait)
        began = time.monotonic()
        for window in self._windows(cost):
            window.times.append(began)
        self._in_flight += 1
        try:
            yield
        except Exception as error:
            # A call that was refused, or stopped before it was sent, made no content. One that got no reply
            # may have.
            if cost.content and type(error) is not Unavailable:
                with suppress(ValueError):
                    self._content.times.remove(began)
            raise
        finally:
            self._in_flight -= 1
            self._landed.set()

    def note(self, cost: Cost, headers: Mapping[str, str]) -> None:
        """Record what a reply says about the rate limits, when the call was not itself limited."""
        if self._blocked_until[cost.api] <= time.monotonic():
            self._strikes[cost.write] = 0
        limit, remaining, reset = (
            _whole(headers, f"x-ratelimit-{n}") for n in ("limit", "remaining", "reset")
        )
        if limit and remaining is not None and reset:
            self._budgets[cost.api] = _Budget(limit, remaining, reset)

    def hit(self, cost: Cost, headers: Mapping[str, str]) -> RateLimited:
        """Record that a call was rate limited, and return the error to raise.

        A spent budget stops its own API. A secondary limit stops both APIs, for longer each time in a row.
        """
        now, after = time.monotonic(), _whole(headers, "retry-after")
        reset = _whole(headers, "x-ratelimit-reset")
        stopped: tuple[Api, ...]
        if reset and _whole(headers, "x-ratelimit-remaining") == 0:
            self._budgets[cost.api] = _Budget(1, 0, reset)
            stopped, seconds = (cost.api,), max(1, after or 0, min(reset - self._now(), LONGEST_WAIT))
        else:
            # Calls that were under way together are refused together, and count as one.
            self._strikes[cost.write] += self._blocked_until[cost.api] <= now
            first = FIRST_WAIT if after is None else max(1, after)
            grown = exponential_wait(first, self._strikes[cost.write] - 1, LONGEST_WAIT)
            stopped, seconds = APIS, max(first, grown)
        for api in stopped:
            self._blocked_until[api] = max(self._blocked_until[api], now + seconds)
        return RateLimited(seconds)
