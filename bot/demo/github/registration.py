"""The pages that register an App from a manifest, and install it. Nobody has to sign in to them."""

import ipaddress
import json
import re
import secrets
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import Any

from aiohttp import web
from yarl import URL

from bot.demo.github.access import grants
from bot.demo.github.errors import Json
from bot.demo.github.records import Account, App, Installation, Repo
from bot.demo.github.webhooks import EVENTS
from bot.demo.github.world import World

FLOW_SECONDS = 3600
MAX_NAME = 34
MAX_CALLBACKS = 10
_KEYS = {
    **dict.fromkeys(("name", "url", "redirect_url", "setup_url", "description"), str),
    **dict.fromkeys(("public", "request_oauth_on_install", "setup_on_update"), bool),
    **dict.fromkeys(("hook_attributes", "default_permissions"), dict),
    **dict.fromkeys(("callback_urls", "default_events"), list),
}
_LEVELS = {"workflows": ("write",), "organization_projects": ("read", "write", "admin")} | dict.fromkeys(
    (
        "actions", "administration", "checks", "contents", "issues", "members", "merge_queues", "metadata",
        "pull_requests", "statuses",
    ),
    ("read", "write"),
)  # fmt: skip
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<h1>{title}</h1><p>This is the local GitHub.</p>{body}</html>
"""


def _page(title: str, body: str, status: int = 200) -> web.Response:
    text = _PAGE.format(title=escape(title), body=body)
    return web.Response(status=status, text=text, content_type="text/html")


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def _is_url(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"https?://[^\s/]+\S*", value))


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9_]+", "-", plain.lower()).strip("-")


def _is_loopback(url: str) -> bool:
    try:
        return ipaddress.ip_address(URL(url).host or "").is_loopback
    except ValueError:
        return False


def _objections(manifest: Any) -> Iterator[str]:
    if not isinstance(manifest, dict):
        yield "The manifest is not a JSON object"
        return
    if wrong := [key for key, value in manifest.items() if type(value) is not _KEYS.get(key)]:
        yield from (f'"{key}" is not a permitted key, or has the wrong type' for key in wrong)
        return
    hook, callbacks = manifest.get("hook_attributes"), manifest.get("callback_urls", [])
    urls = {key: manifest[key] for key in ("redirect_url", "setup_url") if key in manifest}
    urls |= {"url": manifest.get("url")} | ({} if hook is None else {"hook_attributes.url": hook.get("url")})
    urls |= {f"callback_urls[{index}]": url for index, url in enumerate(callbacks)}
    yield from (f'"{key}" must be a full URL' for key, url in urls.items() if not _is_url(url))
    # GitHub refuses a hook that it cannot reach. This server can reach only its own machine.
    if hook and _is_url(hook.get("url")) and not _is_loopback(hook["url"]):
        yield "Hook url is not supported because it isn't on a loopback address"
    if len(callbacks) > MAX_CALLBACKS:
        yield f"There can be at most {MAX_CALLBACKS} callback URLs"
    permissions, events = manifest.get("default_permissions", {}), manifest.get("default_events", [])
    if wrong := [name for name, level in permissions.items() if level not in _LEVELS.get(name, ())]:
        yield f"Default permissions unsupported: {', '.join(wrong)}"
    elif wrong := [str(event) for event in events if str(event) not in EVENTS]:
        yield f"Default events unsupported: {', '.join(wrong)}"
    elif wrong := [
        one for one in events if not grants({"metadata": "read"} | permissions, f"{EVENTS[one]}=read")
    ]:
        yield f"Default events are not supported by permissions: {', '.join(wrong)}"


class Registration:
    def __init__(
        self,
        world: World,
        add_app: Callable[[str, str | None, dict[str, str], list[str]], App],
        install: Callable[[App, str, list[Repo] | None], Installation],
    ) -> None:
        self._world, self._add_app, self._install = world, add_app, install
        self._drafts: dict[str, tuple[Json, Account | None, str | None, float]] = {}
        self._manifests: dict[App, Json] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/settings/apps/new", self._receive),
            web.post("/organizations/{org}/settings/apps/new", self._receive),
            web.post("/settings/apps/drafts/{draft}", self._create),
            web.get("/apps/{slug}/installations/new", self._offer),
            web.post("/apps/{slug}/installations/new", self._accept),
        ]

    def _ask(self, draft: str, name: str, objection: str = "") -> web.Response:
        """Render the confirmation page. Nobody is signed in, so it offers a button for each owner."""
        org = self._drafts[draft][1]
        owners = [org] if org else [one for one in self._world.accounts if one.type == "User"]
        buttons = " ".join(
            f'<button name="owner" value="{login}">Create GitHub App for {login}</button>'
            for login in (escape(owner.login) for owner in owners)
        )
        field = f'<label>GitHub App name <input name="name" value="{escape(name)}"></label>'
        form = f'<form method="post" action="/settings/apps/drafts/{draft}"><p>{field}</p>{buttons}</form>'
        return _page("Create GitHub App", f"<p>{objection}</p>{form}", 422 if objection else 200)

    async def _receive(self, request: web.Request) -> web.Response:
        org = self._world.account(request.match_info.get("org", ""))
        if "org" in request.match_info and not (org and org.type == "Organization"):
            raise web.HTTPNotFound(text="There is no such organization.\n")
        try:
            manifest = json.loads(str((await request.post()).get("manifest")))
        except (ValueError, RecursionError):
            manifest = None
        if objections := list(_objections(manifest)):
            return _page("Invalid GitHub App configuration", _list(objections), 422)
        draft = secrets.token_hex(10)
        self._drafts[draft] = (manifest, org, request.query.get("state"), time.time() + FLOW_SECONDS)
        return self._ask(draft, manifest.get("name", ""))

    async def _create(self, request: web.Request) -> web.Response:
        draft, form, world = request.match_info["draft"], await request.post(), self._world
        if draft not in self._drafts:
            raise web.HTTPNotFound(text="We didn't find an App manifest for your request.\n")
        manifest, org, state, expires_at = self._drafts[draft]
        name, owner = str(form.get("name", "")), org or world.account(str(form.get("owner", "")))
        if not owner or not _slug(name) or len(name) > MAX_NAME:
            return self._ask(draft, name, f"Choose an owner, and a name of at most {MAX_NAME} characters.")
        if world.account(f"{_slug(name)}[bot]") or world.account(_slug(name)) not in (None, owner):
            return self._ask(draft, name, "Name is already taken.")

        def make() -> App | None:
            if time.time() > expires_at or world.account(f"{_slug(name)}[bot]"):
                return None
            hook = manifest.get("hook_attributes", {})
            app = self._add_app(
                _slug(name),
                hook.get("url") if hook.get("active", True) else None,
                manifest.get("default_permissions", {}),
                manifest.get("default_events", []),
            )
            app.owner, app.callback_url = owner, next(iter(manifest.get("callback_urls", [])), None)
            app.public = manifest.get("public", False)
            self._manifests[app] = manifest
            return app

        del self._drafts[draft]
        answer = {"code": secrets.token_hex(20)} | ({} if state is None else {"state": state})
        world.manifest_codes[answer["code"]] = make
        raise web.HTTPFound(URL(manifest.get("redirect_url") or manifest["url"]).update_query(answer))

    def _installable(self, request: web.Request) -> tuple[App, list[Account]]:
        """Return the App and the accounts that may install it: only its owner, if it is private."""
        app = next((app for app in self._world.apps if app.slug == request.match_info["slug"]), None)
        if not app:
            raise web.HTTPNotFound(text="There is no such App.\n")
        if app.public:
            return app, [account for account in self._world.accounts if account.type != "Bot"]
        return app, [app.owner]

    async def _offer(self, request: web.Request) -> web.Response:
        app, accounts = self._installable(request)
        body = _list(f"{name}: {level}" for name, level in sorted(app.permissions.items()))
        for account in accounts:
            names = (escape(repo.full_name) for repo in self._world.repos if repo.owner is account)
            boxes = "".join(
                f'<label><input type="checkbox" name="repo" value="{n}"> {n}</label> ' for n in names
            )
            login = escape(account.login)
            body += (
                f'<form method="post"><p>Only these repositories, or all if none is chosen: {boxes}</p>'
                f'<button name="account" value="{login}">Install on {login}</button></form>'
            )
        return _page(f"Install {app.slug}", body)

    async def _accept(self, request: web.Request) -> web.Response:
        (app, accounts), form = self._installable(request), await request.post()
        account = self._world.account(str(form.get("account", "")))
        if not account or account not in accounts:
            raise web.HTTPForbidden(text="This App cannot be installed on that account.\n")
        names = form.getall("repo", [])
        chosen = [repo for repo in self._world.repos if repo.owner is account and repo.full_name in names]
        update = any((each.app, each.account) == (app, account) for each in self._world.installations)
        installation = self._install(app, account.login, chosen or None)
        manifest = self._manifests.get(app, {})
        if "setup_url" not in manifest or (update and not manifest.get("setup_on_update")):
            return _page(f"{app.slug} is installed on {account.login}", "")
        query = {"installation_id": str(installation.id), "setup_action": "update" if update else "install"}
        raise web.HTTPFound(URL(manifest["setup_url"]).update_query(query))
