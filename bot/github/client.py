"""Wraps gidgethub's client. `_call` handles tokens, headers, pacing, redirects and the kinds of failure."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from typing import Any

import aiohttp
import gidgethub
import gidgethub.abc
from prometheus_client import Counter
from yarl import URL

from bot.github import guards, partial
from bot.github.characters import storable
from bot.github.clock import Clock
from bot.github.errors import GitHubError, Refused, TimedOut, Unavailable
from bot.github.etags import KeptReplies
from bot.github.limits import Cost, Limits
from bot.github.replies import Reply
from bot.github.tokens import InstallationToken

API_VERSION = "2022-11-28"
TIMEOUT = aiohttp.ClientTimeout(total=30)
CALLS = Counter("pullwright_github_calls", "Requests to GitHub's API.", ["api", "kind", "outcome"])
MAX_QUERY_REPLY_BYTES = 16 * 1024 * 1024
_MAX_REDIRECTS = 3
_MINTING = re.compile(r"POST .*/app/installations/\d+/access_tokens")
_MUTATION = re.compile(rb'\{\s*"query":\s*"mutation')
# GitHub does not list what counts as content. These are the calls whose reference warns of that limit.
_CONTENT = re.compile(r"(POST .*/(comments|issues|pulls|reviews|requested_reviewers)|PUT .*/merge)")

# A function that gives the Authorization header. True asks for a new token, as the last one was refused.
Authorize = Callable[[bool], Awaitable[str]]


def graphql_url(api_url: str) -> str:
    """Derive the GraphQL URL from the REST one. Enterprise Server has them at /api/graphql and /api/v3."""
    return api_url.removesuffix("/v3") + "/graphql"


def _count(cost: Cost, outcome: str) -> None:
    CALLS.labels(cost.api, "write" if cost.write else "read", outcome).inc()


def _guarding_repeats(write: str) -> aiohttp.ClientMiddlewareType:
    """Build a middleware that runs the write guards again before a request is repeated.

    aiohttp sends a PUT again by itself if its connection drops, and a stop may have come meanwhile.
    """
    sendings = count()

    async def guarded(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if next(sendings):
            await guards.ask(write)
        return await send(request)

    return guarded


async def _body(response: aiohttp.ClientResponse, cost: Cost) -> bytes:
    """Read a response's body, up to a limit.

    Users decide how long a page of comments is, so one that is too long is asked for again in parts.
    """
    if cost.api != "graphql" or cost.write:
        return await response.read()
    try:
        await response.content.readexactly(MAX_QUERY_REPLY_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    _count(cost, "no_reply")
    raise TimedOut(f"GitHub's reply is longer than {MAX_QUERY_REPLY_BYTES:,} bytes")


class Client(gidgethub.abc.GitHubAPI):
    """A GitHub client for one installation, so that ETags and rate limits are never shared between them."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        api_url: str,
        authorize: Authorize | InstallationToken,
        writes_a_minute: int,
        clock: Clock | None = None,
        replicas: Callable[[], int] = lambda: 1,
        kept: KeptReplies | None = None,
    ) -> None:
        super().__init__("pullwright", base_url=api_url + "/")
        self._kept, self._kept_as = kept or KeptReplies(), object()
        self._session = session
        self._origin = URL(self.base_url).origin()
        self._graphql_url = graphql_url(api_url)
        self._authorize = authorize
        self._clock = clock or Clock()
        self.limits = Limits(writes_a_minute, self._clock, replicas)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _cost(self, method: str, url: URL, body: bytes) -> Cost:
        if str(url) == self._graphql_url:
            return Cost("graphql", write=bool(_MUTATION.match(body)))
        call = f"{method} {url.raw_path}"
        return Cost("rest", method != "GET" and not _MINTING.fullmatch(call), bool(_CONTENT.fullmatch(call)))

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes, cost: Cost
    ) -> Reply:
        if not url.absolute or url.origin() != self._origin:
            raise GitHubError(f"not sending a token to {url.host}, which is not the API's host")
        checks = []
        if cost.write:
            await guards.ask(write := f"{method} {url.path}")
            checks.append(_guarding_repeats(write))
        sent = time.time()
        try:
            async with self._session.request(
                method,
                url,
                headers=headers,
                data=body,
                allow_redirects=False,
                timeout=TIMEOUT,
                middlewares=checks,
            ) as response:
                reply = Reply(response.status, response.headers, storable(await _body(response, cost)))
        except (aiohttp.ClientError, TimeoutError) as error:
            _count(cost, "no_reply")
            raise Unavailable(f"cannot reach GitHub: {str(error) or 'it timed out'}") from None
        # A reply with an age comes from a cache on the way, and has the date of its first sending.
        if reply.status < 500 and "age" not in reply.headers:
            self._clock.learn(reply.headers.get("date", ""), sent, time.time())
        if reply.is_limit(cost.api == "graphql"):
            _count(cost, "limited")
            raise self.limits.hit(cost, reply.headers)
        _count(cost, "304" if reply.status == 304 else f"{reply.status // 100}xx")
        # A 401 carries the figures of callers who have no token.
        if reply.status != 401 and reply.status < 500:
            self.limits.note(cost, reply.headers)
        return reply

    async def _authorized(self, send: Callable[[str], Awaitable[Reply]]) -> Reply:
        """Call `send` with the Authorization header, and again if other credentials or a pause may help."""
        if isinstance(self._authorize, InstallationToken):
            return await self._authorize.use(lambda token: send(f"Bearer {token}"), Reply.token_refusal)
        reply = await send(await self._authorize(False))
        return await send(await self._authorize(True)) if reply.status == 401 else reply

    async def _call(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
        address = URL(url, encoded=True)
        cost = self._cost(method, address, body)

        async def send(authorization: str) -> Reply:
            nonlocal address
            sending = {**headers, "authorization": authorization, "x-github-api-version": API_VERSION}
            reply = await self._send(method, address, sending, body, cost)
            for _ in range(_MAX_REDIRECTS):
                if not (location := reply.moved_to(method)):
                    break
                address = address.join(URL(location, encoded=True))
                reply = await self._send(method, address, sending, body, cost)
            return reply

        async with self.limits.turn(cost):
            reply = await self._authorized(send)
            if failure := reply.failure(f"{method} {address.path}"):
                raise failure
        return reply

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        key = (self._kept_as, url, headers.get("accept"))
        if method != "GET":
            reply = await self._call(method, url, headers, body)
        elif kept := self._kept.find(key):
            reply = await self._call(method, url, {**headers, "if-none-match": kept.headers["etag"]})
            self._kept.keep(key, reply := kept if reply.status == 304 else reply)
        else:
            self._kept.keep(key, reply := await self._call(method, url, headers))
        return reply.status, reply.headers, reply.body

    async def _make_request(self, *args: Any, **kwargs: Any) -> tuple[bytes, str | None, int]:
        try:
            return await super()._make_request(*args, **kwargs)
        except (gidgethub.GitHubException, ValueError) as error:
            raise Unavailable(f"GitHub's reply could not be read: {error}") from None

    async def read_once(self, path: str) -> Reply:
        """Send a GET without caching its reply, for one that is large and will not be asked for again."""
        headers = {"accept": "application/vnd.github+json", "user-agent": self.requester}
        return await self._call("GET", self.base_url + path, headers)

    async def find(self, url: str, variables: Mapping[str, str] | None = None) -> dict[str, Any] | None:
        """Get a resource, or return None for a 404."""
        try:
            return dict(await self.getitem(url, dict(variables or {})))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    async def query(self, text: str, **variables: Any) -> Any:
        """Send a GraphQL query or mutation. `partial` says which errors spoil only their own field."""
        try:
            return await self.graphql(text.strip(), endpoint=self._graphql_url, **variables)
        except gidgethub.QueryError as error:
            reply = error.response
        except (gidgethub.GitHubException, ValueError) as error:
            # A query that GitHub gives up on can also end as a 200 with an empty or cut-off body.
            raise TimedOut(f"GitHub's reply could not be read: {str(error)[:200]}") from None
        return partial.usable_data(reply)
