"""Ways to make the server misbehave."""

import asyncio
import itertools
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

from bot.demo.github.access import Caller, Credentials
from bot.demo.github.errors import Refusal
from bot.demo.github.lag import ReadLag
from bot.demo.github.webhooks import Outbox, Tampering
from bot.demo.github.world import World


class HangUp(Exception):
    """The connection is dropped, with no reply."""


@dataclass(eq=False)
class Fault:
    """One injected failure or delay. `hits` counts the requests that it has affected."""

    method: str | None
    path: str
    times: int | None
    body_contains: str | None
    caller: str | None
    after_effect: bool = False
    seconds: float = 0
    refusal: Callable[[], Exception] | None = None
    hits: int = 0
    lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def meets(self, method: str, path: str, body: bytes, caller: Caller) -> bool:
        login = caller.account and caller.account.login
        return (
            self.hits != self.times
            and self.method in (None, "*", method)
            and re.search(self.path, path) is not None
            and (self.body_contains or "").encode() in body
            and (login == self.caller if self.caller else not caller.scripted)
        )

    async def wait(self) -> None:
        if self.seconds:
            try:
                await asyncio.wait_for(self.lifted.wait(), self.seconds)
            except TimeoutError:
                return


@dataclass(eq=False)
class LostNode:
    """An injected null in the GraphQL list `field`. `hits` counts the replies that it has affected."""

    field: str
    error: str | None
    times: int | None
    hits: int = 0


class Faults:
    """The switches that inject failures, delays and lag.

    `path_regex` is searched for in the decoded path, without `/api/v3` or the query. GraphQL's path is
    `/graphql`, and git's are `/OWNER/NAME.git/...`. A Person's requests are skipped unless `caller` names
    them. With `times=None`, a fault lasts until `clear()`.
    """

    def __init__(self, world: World, outbox: Outbox, credentials: Credentials) -> None:
        self._world = world
        self._flakiness: tuple[float, random.Random] | None = None
        self._outbox = outbox
        self._credentials = credentials
        self._faults: list[Fault] = []
        self.hourly_limit = 5000
        """The hour's budget of requests, for each of REST and GraphQL."""
        self.unknown_mergeable = False
        """Mergeability is still being computed."""
        self.replicas = ReadLag(world)
        self.token_lag = 0.0
        """Seconds for which a new installation token is refused, in the API and in git."""
        self.token_lag_status = 401
        """The status of that refusal: 401 or 403."""
        self.mergeable_lag = 0.0
        """Seconds after the first question for which mergeability is unknown, and a merge gets 405."""
        self._mergeable_asked_at: dict[tuple[str, str], float] = {}
        self.indirect_merges_on_default_only = False
        """A push marks a pull request as merged only on the default branch."""
        self.max_diff_files: int | None = None
        """A larger change has `files: null` and counts of 0 in GraphQL, and gets 422 in REST."""
        self.hides_collaborators = False
        """GraphQL refuses a repository's `collaborators`, and answers the rest."""
        self.hidden_apps: set[str] = set()
        """GraphQL refuses the `app` of the check suites of the Apps with these slugs."""
        self.max_page_size: int | None = None
        """A query for a larger page gets, in turn, a 502, an error about resource limits, and a 504."""
        # None stands for a reply with status 200, and an error about resource limits.
        self.timeout_statuses = itertools.cycle((502, None, 504))
        self._lost_node: LostNode | None = None
        self._node_losses: tuple[float, random.Random] | None = None

    def fail(
        self,
        method: str | None,
        path_regex: str,
        status: int = 502,
        times: int | None = 1,
        after_effect: bool = False,
        body_contains: str | None = None,
        headers: dict[str, str] | None = None,
        message: str | None = None,
        caller: str | None = None,
    ) -> Fault:
        """Answer with an error; with `after_effect`, only after doing what was asked."""
        text = message or next((known.phrase for known in HTTPStatus if known == status), "Server Error")
        fault = Fault(method, path_regex, times, body_contains, caller, after_effect)
        fault.refusal = lambda: Refusal(status, text, headers=headers)
        self._faults.append(fault)
        return fault

    def delay(
        self,
        seconds: float,
        method: str | None = None,
        path_regex: str = "",
        times: int | None = 1,
        after_effect: bool = False,
        body_contains: str | None = None,
        caller: str | None = None,
    ) -> Fault:
        """Wait before handling a request or, with `after_effect`, between handling it and replying."""
        self._faults.append(Fault(method, path_regex, times, body_contains, caller, after_effect, seconds))
        return self._faults[-1]

    def hang_up(
        self, method: str | None, path_regex: str, times: int | None = 1, after_effect: bool = False
    ) -> Fault:
        """Drop the connection, which is also how a timeout ends for the client."""
        fault = self.fail(method, path_regex, times=times, after_effect=after_effect)
        fault.refusal = HangUp
        return fault

    def flaky(self, share: float, seed: int) -> None:
        """Fail that share of API calls with a 5xx or a dropped connection. Half take effect first."""
        self._flakiness = (share, random.Random(seed))

    def _by_chance(self, path: str, caller: Caller) -> list[Fault]:
        share, dice = self._flakiness or (0, None)
        if not dice or caller.scripted or ".git/" in path or dice.random() >= share:
            return []
        status, fault = (
            dice.choice((0, 500, 502, 503, 504)),
            Fault(None, "", 1, None, None, dice.random() < 0.5),
        )
        fault.refusal = (lambda: Refusal(status, "Server Error")) if status else HangUp
        return [fault]

    def lose_node(self, field: str, error: str | None = None, times: int | None = 1) -> LostNode:
        """Make the last entry of a GraphQL list null, with an error of that type or with none."""
        self._lost_node = LostNode(field, error, times)
        return self._lost_node

    def lose_nodes(self, share: float, seed: int) -> None:
        """In that share of GraphQL queries, lose an entry of some list, half of the time with an error."""
        self._node_losses = (share, random.Random(seed))

    def take_lost_node(self) -> LostNode | None:
        """Return the list entry that the next GraphQL query should lose, if any."""
        share, dice = self._node_losses or (0, None)
        if not dice or dice.random() >= share:
            return self._lost_node
        lists = ("timelineItems", "files", "commits", "labels", "contexts", "pullRequests")
        return LostNode(dice.choice(lists), dice.choice((None, "NOT_FOUND")), 1)

    def gives_up_on_diff(self, files: int) -> bool:
        return self.max_diff_files is not None and files > self.max_diff_files

    @property
    def read_lag(self) -> float:
        """Reads miss the writes of this many real seconds. Webhooks and git do not lag."""
        return self.replicas.seconds

    @read_lag.setter
    def read_lag(self, seconds: float) -> None:
        self.replicas.seconds = seconds

    def refuse_if_too_new(self, caller: Caller) -> None:
        """Refuse an installation's token that is younger than `token_lag`, as GitHub's replicas may."""
        if (
            caller.installation
            and not caller.scripted
            and time.monotonic() - caller.issued_at < self.token_lag
        ):
            unknown = self.token_lag_status == 401
            message = "Bad credentials" if unknown else "Resource not accessible by integration"
            raise Refusal(self.token_lag_status, message)

    def is_computing_merge(self, base: str, head: str) -> bool:
        """Whether `mergeable` is still unknown. GitHub starts to compute it when it is first asked."""
        if not self.mergeable_lag:
            return False
        asked_at = self._mergeable_asked_at.setdefault((base, head), time.monotonic())
        return time.monotonic() - asked_at < self.mergeable_lag

    def skew_clock(self, seconds: float) -> None:
        """Put the time of credentials, rate limits and the Date header ahead of this machine's."""
        self._world.skew = seconds

    def primary_rate_limit(
        self,
        method: str | None = None,
        path_regex: str = "",
        reset_in: int = 1,
        status: int = 403,
        times: int | None = 1,
    ) -> Fault:
        """Say that the hour's budget is spent. GraphQL says so with status 200."""
        fault = self.fail(method, path_regex, times=times)
        fault.refusal = lambda: BudgetSpent(
            status, self.hourly_limit, int(self._world.real_time()) + reset_in
        )
        return fault

    def secondary_rate_limit(
        self,
        method: str | None = None,
        path_regex: str = "",
        retry_after: int | None = 1,
        status: int = 403,
        times: int | None = 1,
    ) -> Fault:
        """Answer 403 with a `Retry-After` header."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        return self.fail(method, path_regex, status, times, headers=headers, message=message)

    def expire_tokens(self) -> None:
        """End every installation token that was minted through the API."""
        self._credentials.expire()

    def drop_webhooks(
        self, event: str | None = None, action: str | None = None, times: int | None = None
    ) -> None:
        """Lose the matching webhooks."""
        self._outbox.tamperings.append(Tampering(event, action, times, copies=0))

    def repeat_webhooks(
        self, event: str | None = None, action: str | None = None, times: int | None = None, copies: int = 2
    ) -> None:
        """Send the matching webhooks twice, under one id."""
        self._outbox.tamperings.append(Tampering(event, action, times, copies))

    def unreliable_webhooks(self, share: float, seed: int) -> None:
        """Drop, repeat or delay that share of webhooks, a third each. Later ones overtake a delayed one."""
        self._outbox.unreliability = (share, random.Random(seed))

    def hold_webhooks(self) -> None:
        """Keep all webhooks back until `release_webhooks` or `clear`."""
        self._outbox.hold()

    def release_webhooks(self, reverse: bool = False) -> None:
        self._outbox.release(reverse)

    def clear(self) -> None:
        """End the injected failures and lag. Delayed requests go on, and held webhooks are sent."""
        for fault in self._faults:
            fault.lifted.set()
        self._faults.clear()
        self._flakiness = self._outbox.unreliability = None
        self._lost_node = self._node_losses = None
        self._outbox.tamperings.clear()
        self._outbox.release(reverse=False)
        self.unknown_mergeable = False
        self.read_lag = self.token_lag = self.mergeable_lag = 0

    def take(self, method: str, path: str, body: bytes, caller: Caller) -> list[Fault]:
        """Return the faults to apply to a request: every matching delay, and the first matching failure."""
        met = [fault for fault in self._faults if fault.meets(method, path, body, caller)]
        met += self._by_chance(path, caller)
        met = [fault for fault in met if not fault.refusal] + [fault for fault in met if fault.refusal][:1]
        for fault in met:
            fault.hits += 1
        return met


async def suffer(faults: list[Fault], after_effect: bool) -> None:
    for fault in faults:
        if fault.after_effect == after_effect:
            await fault.wait()
            if fault.refusal:
                raise fault.refusal()


class BudgetSpent(Refusal):
    def __init__(self, status: int, limit: int, reset: int) -> None:
        super().__init__(status, "API rate limit exceeded", headers=budget_headers(limit, limit, reset))


def budget_headers(limit: int, used: int, reset: int) -> dict[str, str]:
    figures = {"Limit": limit, "Used": used, "Remaining": max(limit - used, 0), "Reset": reset}
    return {f"X-RateLimit-{name}": str(figure) for name, figure in figures.items()}
