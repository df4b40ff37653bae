"""The gidgethub client. Tokens, headers, pacing and the sorting of failures all sit in `_request`."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
import cachetools
import gidgethub
import gidgethub.abc
from yarl import URL

from bot.github import guards
from bot.github.errors import GitHubError, Gone, RateLimited, Refused, Unavailable

API_VERSION = "2022-11-28"
TIMEOUT = aiohttp.ClientTimeout(total=30)
_SECONDARY_LIMIT_WAIT = 60

# Gives the Authorization header; True asks for a new token, as the last one was refused.
Authorize = Callable[[bool], Awaitable[str]]


def graphql_url(api_url: str) -> str:
    """Enterprise Server has REST at /api/v3 and GraphQL at /api/graphql."""
    return api_url.removesuffix("/v3") + "/graphql"


def _decoded(body: bytes) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    if (after := headers.get("retry-after", "")).isdigit():
        return max(1, int(after))
    if (
        headers.get("x-ratelimit-remaining") == "0"
        and (reset := headers.get("x-ratelimit-reset", "")).isdigit()
    ):
        return min(max(1, int(reset) - time.time()), 3600)
    return _SECONDARY_LIMIT_WAIT


class Client(gidgethub.abc.GitHubAPI):
    """One for each installation, so that ETags and rate limits are never shared between them."""

    def __init__(
        self, session: aiohttp.ClientSession, api_url: str, authorize: Authorize, writes_a_minute: int
    ) -> None:
        super().__init__("pullwright", base_url=api_url + "/", cache=cachetools.LRUCache(64))
        self._session = session
        self._graphql_url = graphql_url(api_url)
        self._authorize = authorize
        self._blocked_until = 0.0
        self._writes: deque[float] = deque(maxlen=writes_a_minute)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _pace_write(self) -> None:
        """Raises instead of sleeping, so that a busy installation does not hold on to a worker."""
        now = time.monotonic()
        if len(self._writes) == self._writes.maxlen and (wait := self._writes[0] + 60 - now) > 0:
            raise RateLimited(wait)
        self._writes.append(now)

    def _block(self, headers: Mapping[str, str]) -> RateLimited:
        seconds = _seconds_to_wait(headers)
        self._blocked_until = time.monotonic() + seconds
        return RateLimited(seconds)

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, renew: bool
    ) -> tuple[int, Mapping[str, str], bytes]:
        headers = {
            **headers,
            "authorization": await self._authorize(renew),
            "x-github-api-version": API_VERSION,
        }
        try:
            # A followed 301 would turn a POST into a GET that looks like a success.
            async with self._session.request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                timeout=TIMEOUT,
            ) as response:
                return response.status, response.headers, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"cannot reach GitHub: {str(error) or 'it timed out'}") from None

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        if URL(url).origin() != URL(self.base_url).origin():
            raise GitHubError(f"not sending a token to {URL(url).host}, which is not the API's host")
        if (wait := self._blocked_until - time.monotonic()) > 0:
            raise RateLimited(wait)
        is_graphql = url == self._graphql_url
        if method != "GET" and not is_graphql:
            if not url.endswith("/access_tokens"):
                await guards.ask(f"{method} {URL(url).path}")
            self._pace_write()
        status, reply_headers, reply = await self._send(method, url, headers, body, renew=False)
        if status == 401:
            status, reply_headers, reply = await self._send(method, url, headers, body, renew=True)
        if is_graphql and b'"RATE_LIMIT' in reply[:300] and "errors" in _decoded(reply):
            raise self._block(reply_headers)
        if status < 300 or status == 304:
            return status, reply_headers, reply
        message = str(_decoded(reply).get("message", ""))
        spent = reply_headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply_headers
        if status == 429 or (status == 403 and (spent or "rate limit" in message.lower())):
            raise self._block(reply_headers)
        if status in (401, 408) or not 400 <= status < 500:
            raise Unavailable(f"GitHub answered {status} to {method} {URL(url).path} {message}".strip())
        if needs := status == 403 and reply_headers.get("x-accepted-github-permissions"):
            message += f" (the App needs {needs})"
        raise Refused(status, message)

    async def _make_request(self, *args: Any, **kwargs: Any) -> tuple[bytes, str | None, int]:
        try:
            return await super()._make_request(*args, **kwargs)
        except (gidgethub.GitHubException, ValueError) as error:
            raise Unavailable(f"GitHub's reply could not be read: {error}") from None

    async def query(self, text: str, **variables: Any) -> Any:
        """A GraphQL query or mutation. Any error fails it whole, since a part could pass for all."""
        if text.lstrip().startswith("mutation"):
            await guards.ask("POST /graphql")
            self._pace_write()
        try:
            return await self.graphql(text, endpoint=self._graphql_url, **variables)
        except gidgethub.QueryError as error:
            errors = error.response["errors"]
            kinds, message = {one.get("type") for one in errors}, str(errors[0].get("message"))
            if kinds == {"NOT_FOUND"}:
                raise Gone(message) from None
            if kinds & {"FORBIDDEN", "INSUFFICIENT_SCOPES", "UNPROCESSABLE"}:
                raise Refused(403, message) from None
            raise Unavailable(f"GitHub's GraphQL API said: {message}") from None
        except (gidgethub.GitHubException, ValueError) as error:
            raise Unavailable(f"GitHub's reply could not be read: {str(error)[:200]}") from None
