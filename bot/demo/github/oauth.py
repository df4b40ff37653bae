"""An App's OAuth web flow. Nobody has a password here, so the page asks whom to sign in as."""

import base64
import hashlib
import secrets
import time
from dataclasses import dataclass
from html import escape
from urllib.parse import urlencode

from aiohttp import web
from yarl import URL

from bot.demo.github.access import Caller
from bot.demo.github.hub import Hub
from bot.demo.github.records import Account, App

CODE_SECONDS = 600
USER_TOKEN_SECONDS = 8 * 3600
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Authorize {app}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<h1>Authorize {app}</h1><p>This is the local GitHub. Choose an account.</p>
<form method="post">{buttons}<p><button name="cancel" value="1">Cancel</button></p></form></html>
"""


@dataclass(frozen=True)
class _Code:
    app: App
    account: Account
    challenge: str | None
    expires_at: float


def _challenge(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


class OAuth:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._codes: dict[str, _Code] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login/oauth/authorize", self._ask),
            web.post("/login/oauth/authorize", self._answer),
            web.post("/login/oauth/access_token", self._exchange),
        ]

    def _app(self, client_id: str | None) -> App | None:
        return next((app for app in self._hub.world.apps if app.client_id == client_id), None)

    def _asking_app(self, request: web.Request) -> tuple[App, str]:
        if not (app := self._app(request.query.get("client_id"))):
            raise web.HTTPNotFound(text="No App has this client id.\n")
        if not app.callback_url or request.query.get("redirect_uri", app.callback_url) != app.callback_url:
            raise web.HTTPBadRequest(text="The redirect_uri is not associated with this application.\n")
        if "code_challenge" in request.query and request.query.get("code_challenge_method") != "S256":
            raise web.HTTPBadRequest(text="The code_challenge_method must be S256.\n")
        return app, app.callback_url

    async def _ask(self, request: web.Request) -> web.Response:
        app, _ = self._asking_app(request)
        logins = [escape(one.login) for one in self._hub.world.accounts if one.type == "User"]
        buttons = " ".join(f'<button name="login" value="{login}">{login}</button>' for login in logins)
        page = _PAGE.format(app=escape(app.slug), buttons=buttons)
        return web.Response(text=page, content_type="text/html")

    async def _answer(self, request: web.Request) -> web.Response:
        app, callback = self._asking_app(request)
        account = self._hub.world.account(str((await request.post()).get("login", "")))
        answer = {"error": "access_denied", "error_description": "The user has denied your application."}
        if account and account.type == "User":
            if not (app.public or account is app.owner or self._hub.world.is_member(app.owner, account)):
                # As on GitHub, the visitor is told nothing and is not sent back.
                raise web.HTTPNotFound(text="This is not the web page you are looking for.\n")
            answer = {"code": secrets.token_hex(10)}
            challenge = request.query.get("code_challenge")
            self._codes[answer["code"]] = _Code(app, account, challenge, time.time() + CODE_SECONDS)
        if "state" in request.query:
            answer["state"] = request.query["state"]
        raise web.HTTPFound(URL(callback).update_query(answer))

    def _redeem(self, given: dict[str, str]) -> dict[str, str | int]:
        app = self._app(given.get("client_id"))
        if not app or given.get("client_secret") != app.client_secret:
            return {"error": "incorrect_client_credentials"}
        if given.get("redirect_uri", app.callback_url) != app.callback_url:
            return {"error": "redirect_uri_mismatch"}
        code = self._codes.pop(given.get("code", ""), None)
        if not code or code.app is not app or code.expires_at < time.time():
            return {"error": "bad_verification_code"}
        if code.challenge and code.challenge != _challenge(given.get("code_verifier", "")):
            return {"error": "invalid_grant"}
        token = self._hub.credentials.issue(Caller(code.account, expires_at=time.time() + USER_TOKEN_SECONDS))
        return {"access_token": token, "expires_in": USER_TOKEN_SECONDS, "scope": "", "token_type": "bearer"}

    async def _exchange(self, request: web.Request) -> web.Response:
        """Exchange a code for a token. As on GitHub, errors are 200 too, and the default is a form."""
        given = {**request.query, **await request.post()}
        answer = self._redeem({name: str(value) for name, value in given.items()})
        if "application/json" in request.headers.get("Accept", ""):
            return web.json_response(answer)
        return web.Response(text=urlencode(answer), content_type="application/x-www-form-urlencoded")
