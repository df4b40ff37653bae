"""Signing in with GitHub, and out."""

import hmac
import secrets
from contextlib import suppress

import structlog
from aiohttp import web

from bot.config.settings.environment import Settings
from bot.github.errors import GitHubError, Refused
from bot.github.oauth import OAuth
from bot.service.dashboard.access import AccessControl
from bot.service.dashboard.access_cache import Freshness
from bot.service.runtime.context import Clock
from bot.store.database import StoreError
from bot.web.cookies import SignedCookie
from bot.web.pages import HEADERS, Pages

log = structlog.get_logger()
ATTEMPT_SECONDS = 600
_FAILED = "You were not signed in"


class _SignIn:
    def __init__(self, settings: Settings, pages: Pages, access_control: AccessControl, clock: Clock) -> None:
        self._settings = settings
        self._pages, self._access_control = pages, access_control
        self._attempt = SignedCookie(settings, clock, "signin", ATTEMPT_SECONDS)
        self._oauth = OAuth(
            settings.web_url,
            settings.api_url,
            settings.client_id,
            settings.client_secret,
            f"{settings.public_url}/signin/callback",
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
        self._attempt.write(response, state=state, verifier=verifier, next=back)
        raise response

    async def finish(self, request: web.Request) -> web.Response:
        attempt, state = self._attempt.read(request), request.query.get("state", "")
        if not (attempt and state.isascii() and hmac.compare_digest(state, attempt["state"])):
            said = "The sign-in did not start in this browser, or it took over ten minutes. Try again."
            return self._pages.message(request, 400, _FAILED, said)
        if not (code := request.query.get("code")):
            return self._pages.message(request, 403, _FAILED, "It was cancelled on GitHub.")
        try:
            account = await self._oauth.account(code, attempt["verifier"])
        except Refused as refusal:
            log.warning("GitHub refused a sign-in", error=refusal.message)
            said = f"GitHub refused it ({refusal.message}). If that happens again, tell the operator."
            return self._pages.message(request, 403, _FAILED, said)
        except GitHubError as error:
            log.warning("cannot finish a sign-in", error=str(error))
            return self._pages.message(request, 503, _FAILED, "GitHub did not answer. Try again soon.")
        admin = False
        with suppress(StoreError):
            admin = await self._access_control.is_admin(account, Freshness.FOR_LISTS)
        response = self._pages.redirect(attempt["next"])
        self._attempt.clear(response)
        self._pages.sign_in(response, account, admin)
        raise response

    async def leave(self, request: web.Request) -> web.Response:
        response = self._pages.redirect("/signin")
        if self._pages.visitor(request):
            await self._pages.form(request)
            self._pages.sign_out(response)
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
