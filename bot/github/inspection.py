"""Reads how the App is set up, and which settings would stop it from working."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime

import aiohttp

from bot.github.app import repo_parts, sign_jwt
from bot.github.client import TIMEOUT, Client
from bot.github.errors import Refused, Unavailable
from bot.github.parsing import Json
from bot.github.registration import HEADERS, allowance, profile
from bot.model.apps import AppProfile, Hook, HookAttempt, Installation, Protection, Ruleset

_REPO = "repos/{owner}/{repo}"


@dataclass(frozen=True)
class Greeting:
    """GitHub's answer to the App's own credentials. Without a profile, it refused them."""

    profile: AppProfile | None
    message: str
    seconds_ahead: float | None
    """How far this machine's clock is ahead of GitHub's."""


async def greet(api_url: str, app_id: str, private_key: str) -> Greeting:
    """Ask GitHub whether it accepts the App's credentials.

    This does not use `Client`, which hides a refusal's headers and takes a 401 for a temporary fault.
    """
    jwt = sign_jwt(app_id, private_key, time.time())
    headers, ahead = HEADERS | {"Authorization": f"Bearer {jwt}"}, None
    try:
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True) as session,
            session.get(f"{api_url}/app", headers=headers, allow_redirects=False) as reply,
        ):
            with suppress(ValueError):
                ahead = time.time() - parsedate_to_datetime(reply.headers.get("Date", "")).timestamp()
            if reply.status not in (200, 401, 404):
                raise Unavailable(f"{api_url} answered {reply.status}")
            body = await reply.json(content_type=None)
        if reply.status == 200:
            return Greeting(profile(body), "", ahead)
        return Greeting(None, str(body["message"]), ahead)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"cannot reach {api_url}: {str(error) or 'it timed out'}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unavailable(f"{api_url} does not answer as GitHub's API does") from None


async def is_public(api_url: str, slug: str) -> bool | None:
    """Tell whether anyone can install the App and sign in to it, or return None if GitHub does not say.

    No field tells this, but only a public App is shown to a caller without credentials.
    """
    with suppress(aiohttp.ClientError, TimeoutError):
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True) as session,
            session.get(f"{api_url}/apps/{slug}", headers=HEADERS, allow_redirects=False) as reply,
        ):
            return {200: True, 404: False}.get(reply.status)
    return None


async def installations(as_app: Client) -> list[Installation]:
    return [
        Installation(
            one["id"],
            one.get("html_url", ""),
            bool(one.get("suspended_at")),
            allowance(one, one.get("account")),
        )
        async for one in as_app.getiter("app/installations?per_page=100")
    ]


async def hook(as_app: Client) -> Hook | None:
    config = await as_app.find("app/hook/config") or {}
    verifies = str(config.get("insecure_ssl", "0")) == "0"
    return Hook(config["url"], bool(config.get("secret")), verifies) if config.get("url") else None


async def attempts(as_app: Client) -> list[HookAttempt]:
    """Return the last hundred attempts to deliver a webhook, newest first."""
    listed = await as_app.getitem("app/hook/deliveries?per_page=100")
    return [HookAttempt(datetime.fromisoformat(one["delivered_at"]), one["status_code"]) for one in listed]


async def branch_rules(client: Client, repo: str, branch: str) -> dict[int, list[str]]:
    """Return the types of the rules in force on a branch, by their ruleset's id."""
    rules: dict[int, list[str]] = {}
    url = _REPO + "/rules/branches/{branch}?per_page=100"
    async for rule in client.getiter(url, repo_parts(repo) | {"branch": branch}):
        rules.setdefault(rule["ruleset_id"], []).append(rule["type"])
    return rules


async def required_checks(client: Client, repo: str, branch: str) -> set[str]:
    """Return the names of the checks that a branch's rulesets and its classic protection require."""
    names = repo_parts(repo) | {"branch": branch}
    classic = (await client.getitem(_REPO + "/branches/{branch}", names)).get("protection") or {}
    found = set((classic.get("required_status_checks") or {}).get("contexts", ()))
    async for rule in client.getiter(_REPO + "/rules/branches/{branch}?per_page=100", names):
        listed = (rule.get("parameters") or {}).get("required_status_checks", ())
        found.update(check["context"] for check in listed)
    return found


async def rulesets(client: Client, repo: str, branch: str) -> list[Ruleset]:
    found = []
    for number, rules in (await branch_rules(client, repo, branch)).items():
        ruleset = await client.getitem(f"{_REPO}/rulesets/{number}", repo_parts(repo))
        # The bypass list itself is shown only to those who may edit it.
        bypass = ruleset.get("current_user_can_bypass")
        found.append(
            Ruleset(ruleset["name"], tuple(rules), bypass in ("always", "exempt") if bypass else None)
        )
    return found


def _obstacles(settings: Json, app_id: int) -> Iterator[str]:
    def lists_app(holder: Json | None) -> bool:
        return any(app and app["id"] == app_id for app in (holder or {}).get("apps", ()))

    if (settings.get("required_status_checks") or {}).get("contexts"):
        yield "Require status checks to pass"
    reviews = settings.get("required_pull_request_reviews")
    if reviews and not lists_app(reviews.get("bypass_pull_request_allowances")):
        yield "Require a pull request before merging"
    if settings.get("restrictions") and not lists_app(settings["restrictions"]):
        yield "Restrict who can push"
    switches = {
        "required_signatures": "Require signed commits",
        "required_linear_history": "Require linear history",
        "lock_branch": "Lock branch",
    }
    yield from (title for key, title in switches.items() if (settings.get(key) or {}).get("enabled"))


async def protection(client: Client, repo: str, branch: str, app_id: int) -> Protection | None:
    """Return a branch's classic protection, or None if it has none or does not exist."""
    url, names = _REPO + "/branches/{branch}", repo_parts(repo) | {"branch": branch}
    if (found := await client.find(url, names)) is None:
        return None
    summary = found.get("protection") or {}
    if not summary.get("enabled", found["protected"]):
        return None
    try:
        return Protection(tuple(_obstacles(await client.getitem(f"{url}/protection", names), app_id)), True)
    except Refused:
        return Protection(tuple(_obstacles(summary, app_id)), False)
