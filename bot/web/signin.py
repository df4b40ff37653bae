"""Signing in with GitHub, and out."""

import hmac
import json
import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import structlog
from aiohttp import web

from bot.config.settings.environment import Settings
from bot.github.errors import GitHubError, Refused
from bot.github.oauth import OAuth
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.access_cache import Freshness
from bot.service.runtime.context import Clock
from bot.store.database import StoreError
from bot.web.cookies import MAX_CHARACTERS, SignedCookie
from bot.web.pages import HEADERS, Pages, sign_in_path

log = structlog.get_logger()
ATTEMPT_SECONDS = 600
# An attempt is remembered for longer than it counts, so that trying again leads to the same page.
REMEMBERED_SECONDS = 24 * 3600
_FAILED = "You were not signed in"


class _SignIn:
    def __init__(self, settings: Settings, pages: Pages, access_control: AccessControl, clock: Clock) -> None:
        self._settings = settings
        self._pages, self._access_control = pages, access_control
        self._clock = clock
        self._cookie = SignedCookie(settings, clock, "signin", REMEMBERED_SECONDS)
        self._oauth = OAuth(
            settings.web_url,
            settings.api_url,
            settings.client_id,
            settings.client_secret,
            f"{settings.public_url}/signin/callback",
        )

    def _attempts(self, request: web.Request) -> list[dict[str, Any]]:
        """List the sign-ins that this browser has begun, oldest first. Each tab may have its own."""
        return list((self._cookie.read(request) or {}).get("attempts", ()))

    def _failed(self, request: web.Request, status: int, said: str, back: str) -> web.Response:
        """Say why a sign-in failed. Trying again leads to the page at which it began."""
        again = urlsplit(self._settings.public_url or "").path + sign_in_path(back)
        return self._pages.message(
            request, status, _FAILED, said, sign_in_url=again, onward=("Try again", again)
        )

    async def show(self, request: web.Request) -> web.Response:
        if not self._settings.offers_sign_in:
            said = "Its operator has not set PULLWRIGHT_CLIENT_ID and PULLWRIGHT_CLIENT_SECRET."
            return self._pages.message(request, 404, "This server offers no sign-in", said)
        if visitor := self._pages.visitor(request):
            return self._pages.message(request, 200, "Signed in", f"You are signed in as {visitor.login}.")
        said = "Pullwright learns only your GitHub login and its id."
        return self._pages.message(request, 200, "You are signed out", said)

    async def start(self, request: web.Request) -> web.Response:
        if not self._settings.offers_sign_in:
            return await self.show(request)
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        response = web.HTTPSeeOther(self._oauth.authorize_url(state, verifier), headers=HEADERS)
        back = request.query.get("next", "")
        # A longer address would make the cookie too large for browsers to keep.
        back = back if back.isascii() and len(back) <= 1000 else ""
        attempt = {"state": state, "verifier": verifier, "next": back, "at": int(self._clock().timestamp())}
        attempts = [*self._attempts(request), attempt]
        while len(json.dumps(attempts)) > MAX_CHARACTERS:
            del attempts[0]
        self._cookie.write(response, attempts=attempts)
        raise response

    async def finish(self, request: web.Request) -> web.Response:
        attempts, state = self._attempts(request), request.query.get("state", "")
        own = (one for one in attempts if state.isascii() and hmac.compare_digest(state, one["state"]))
        if (attempt := next(own, None)) is None:
            if state and self._pages.visitor(request):
                # The browser's Back button leads here after a sign-in that worked.
                raise self._pages.redirect("/signin")
            return self._failed(request, 400, "The sign-in did not start in this browser.", "")
        back = attempt["next"]
        if self._clock().timestamp() - attempt["at"] >= ATTEMPT_SECONDS:
            return self._failed(request, 400, "The sign-in took over ten minutes.", back)
        if not (code := request.query.get("code")):
            return self._failed(request, 403, "It was cancelled on GitHub.", back)
        try:
            account = await self._oauth.account(code, attempt["verifier"])
        except Refused as refusal:
            log.warning("GitHub refused a sign-in", error=refusal.message)
            said = f"GitHub refused it ({refusal.message}). If that happens again, tell the operator."
            return self._failed(request, 403, said, back)
        except GitHubError as error:
            log.warning("cannot finish a sign-in", error=str(error))
            return self._failed(request, 503, "GitHub did not answer.", back)
        admin = False
        with suppress(StoreError):
            admin = await self._access_control.is_admin(account, Freshness.FOR_LISTS)
        response = self._pages.redirect(back)
        if others := [one for one in attempts if one is not attempt]:
            self._cookie.write(response, attempts=others)
        else:
            self._cookie.clear(response)
        self._pages.sign_in(request, response, account, admin)
        raise response

    async def leave(self, request: web.Request) -> web.Response:
        response = self._pages.redirect("/signin")
        if self._pages.visitor(request):
            await self._pages.form(request)
            self._pages.sign_out(request, response)
        raise response


def routes(
    settings: Settings, pages: Pages, access_control: AccessControl, clock: Clock
) -> list[web.RouteDef]:
    flow = _SignIn(settings, pages, access_control, clock)
    return [
        web.get("/signin", flow.show),
        web.get("/signin/start", flow.start),
        web.get("/signin/callback", flow.finish, allow_head=False),
        web.post("/signout", flow.leave),
    ]
