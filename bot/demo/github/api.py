"""Handles what all API requests share: credentials, faults, versions, rate limits, ETags and the call log."""

import hashlib
import json
import logging
import re
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from bot.demo.github import git_http, graph, rest
from bot.demo.github.access import Caller
from bot.demo.github.errors import Refusal, not_found
from bot.demo.github.faults import BudgetSpent, HangUp, budget_headers, suffer
from bot.demo.github.hub import Hub
from bot.demo.github.records import Installation
from bot.demo.github.rest.routing import Reply

VERSIONS = ("2022-11-28", "2026-03-10")
_DROPPED_IN_2026 = ("merge_commit_sha", "assignee")


@dataclass
class Call:
    """A request and its reply. `path` is decoded and has no `/api/v3`; `status` is 0 without a reply."""

    method: str
    path: str
    query: dict[str, str]
    raw_path: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    request: Any = None
    status: int = 0
    reply: Any = field(default=None, repr=False)
    # The caller's login, which for an App is `slug[bot]`.
    caller: str | None = None
    injected: bool = False


@dataclass
class _Budget:
    reset: int
    used: int = 0


class Api:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._budgets: dict[tuple[object, str], _Budget] = {}
        self.calls: list[Call] = []
        self.git_calls: list[Call] = []

    async def handle(self, request: web.Request) -> web.Response:
        body = await request.read()
        git = git_http.PATH.fullmatch(request.path)
        raw_path = request.path if git else self._api_path(request.rel_url.raw_path)
        if raw_path is None:
            return web.Response(status=404, text="This local GitHub has no such page.\n")
        headers = {name.lower(): value for name, value in request.headers.items()}
        authorization = headers.pop("authorization", None)
        call = Call(request.method, unquote(raw_path), dict(request.query), raw_path, headers)
        (self.git_calls if git else self.calls).append(call)
        try:
            caller = self._hub.credentials.identify(authorization)
            account = caller.app.bot if caller.app else caller.account
            call.caller = account.login if account else None
            self._hub.faults.refuse_if_too_new(caller)
            if git:
                response = await self._git(request, body, call, caller, git)
            else:
                response = await self._api(body, call, caller, authorization)
        except Refusal as refusal:
            response = _git_refusal(refusal) if git else _respond(call, _refusal_reply(call, refusal))
        except HangUp:
            if request.transport:
                request.transport.abort()
            return web.Response(status=500)
        except Exception:
            logging.getLogger(__name__).exception("the local GitHub failed on %s %s", call.method, call.path)
            response = _respond(call, Reply(500, {"message": "Server Error"}))
        call.status = response.status
        response.headers["Date"] = formatdate(self._hub.world.real_time(), usegmt=True)
        return response

    def _api_path(self, path: str) -> str | None:
        """The path as github.com's documentation writes it, or None if it is outside the API."""
        world = self._hub.world
        if world.enterprise:
            if path == "/api/graphql":
                return "/graphql"
            if not path.startswith("/api/v3/") or path == "/api/v3/graphql":
                return None
            path = path.removeprefix("/api/v3")
        if match := re.fullmatch(r"/repositories/(\d+)(/.*)?", path):
            names = (repo.full_name for repo in world.repos if str(repo.id) == match[1])
            return next((f"/repos/{name}{match[2] or ''}" for name in names), path)
        return path

    async def _git(
        self, request: web.Request, body: bytes, call: Call, caller: Caller, match: re.Match[str]
    ) -> web.Response:
        faults = self._hub.faults.take(call.method, call.path, body, caller)
        call.injected = any(fault.refusal for fault in faults)
        await suffer(faults, after_effect=False)
        with self._hub.faults.replicas.writing(match[2] == "git-receive-pack"):
            response = await git_http.serve(self._hub, request, body, caller, match[1], match[2])
        await suffer(faults, after_effect=True)
        return response

    async def _api(self, body: bytes, call: Call, caller: Caller, authorization: str | None) -> web.Response:
        version = _admit(call, body)
        resource = "graphql" if call.path == "/graphql" else "core"
        limit = self._hub.faults.hourly_limit
        budget = self._budget(caller, resource)
        faults = self._hub.faults.take(call.method, call.path, body, caller)
        call.injected = any(fault.refusal for fault in faults)
        try:
            if budget and budget.used >= limit and not caller.scripted:
                raise BudgetSpent(403, limit, budget.reset)
            await suffer(faults, after_effect=False)
            with self._hub.faults.replicas.writing(_is_write(call)):
                reply = await self._dispatch(call, caller)
            await suffer(faults, after_effect=True)
        except Refusal as refusal:
            reply = _refusal_reply(call, refusal)
        if version != VERSIONS[0] and resource == "core":
            reply.body = _without(reply.body, _DROPPED_IN_2026)
        response = _respond(call, reply, authorization)
        response.headers["X-GitHub-Api-Version-Selected"] = version
        if budget:
            budget.used += response.status != 304 and budget.used < limit
            for name, value in budget_headers(limit, budget.used, budget.reset).items():
                response.headers.setdefault(name, value)
            response.headers["X-RateLimit-Resource"] = resource
        return response

    async def _dispatch(self, call: Call, caller: Caller) -> Reply:
        try:
            if call.path != "/graphql":
                accept = call.headers.get("accept", "")
                return await rest.dispatch(
                    self._hub, caller, call.method, call.raw_path, call.query, call.request, accept
                )
            if call.method != "POST":
                raise not_found()
            return Reply(200, await graph.execute(self._hub, caller, call.request))
        except Refusal as refusal:
            return _refusal_reply(call, refusal)

    def spend(self, installation: Installation, resource: str, left: int, reset_in: int) -> None:
        reset = int(self._hub.world.real_time()) + reset_in
        self._budgets[installation, resource] = _Budget(reset, self._hub.faults.hourly_limit - left)

    def _budget(self, caller: Caller, resource: str) -> _Budget | None:
        """Return the caller's hourly budget, or None on Enterprise Server, which has no limits by default."""
        if self._hub.world.enterprise:
            return None
        key = (caller.installation or caller.app or caller.account, resource)
        if key not in self._budgets or self._budgets[key].reset <= self._hub.world.real_time():
            self._budgets[key] = _Budget(int(self._hub.world.real_time()) + 3600)
        return self._budgets[key]


def _admit(call: Call, body: bytes) -> str:
    """Parse the body into `call`, and return the API version that the request asks for."""
    try:
        call.request = json.loads(body) if body else None
    except (ValueError, RecursionError):
        raise Refusal(400, "Problems parsing JSON") from None
    if not call.headers.get("user-agent"):
        raise Refusal(
            403, "Request forbidden by administrative rules. Your request has no User-Agent header."
        )
    version = call.headers.get("x-github-api-version", VERSIONS[0])
    if version not in VERSIONS:
        raise Refusal(400, f"The X-GitHub-Api-Version {version} is not a supported version.")
    return version


def _is_write(call: Call) -> bool:
    if call.path != "/graphql":
        return call.method != "GET"
    return isinstance(call.request, dict) and str(call.request.get("query")).lstrip().startswith("mutation")


def _refusal_reply(call: Call, refusal: Refusal) -> Reply:
    if isinstance(refusal, BudgetSpent) and call.path == "/graphql":
        return Reply(200, {"errors": [{"type": "RATE_LIMITED", "message": refusal.message}]}, refusal.headers)
    return Reply(refusal.status, refusal.body(), refusal.headers)


def _git_refusal(refusal: Refusal) -> web.Response:
    challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'} if refusal.status == 401 else {}
    return web.Response(
        status=refusal.status, text=f"{refusal.message}\n", headers=refusal.headers | challenge
    )


def _respond(call: Call, reply: Reply, authorization: str | None = None) -> web.Response:
    if reply.body is None:
        return web.Response(status=reply.status, headers=reply.headers)
    raw = isinstance(reply.body, bytes)
    data = reply.body if raw else json.dumps(reply.body).encode()
    headers = {"Content-Type": "application/vnd.github.raw" if raw else "application/json; charset=utf-8"}
    headers |= reply.headers
    if call.method == "GET" and reply.status == 200:
        # As on GitHub, a new token makes every ETag new.
        tag = f'"{hashlib.sha256(f"{authorization}{reply.headers}".encode() + data).hexdigest()}"'
        headers["ETag"] = f"W/{tag}"
        if tag in call.headers.get("if-none-match", ""):
            return web.Response(status=304, headers={"ETag": headers["ETag"]})
    call.reply = reply.body
    return web.Response(status=reply.status, body=data, headers=headers)


def _without(value: Any, keys: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_without(item, keys) for item in value]
    return {key: item for key, item in value.items() if key not in keys} if isinstance(value, dict) else value
