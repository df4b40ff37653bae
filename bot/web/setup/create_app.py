"""The server while there is no App: the pages that create one. It stores no delivery."""

import asyncio
import hmac
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import structlog
from aiohttp import web

from bot.config.rules.features import SUMMARIES
from bot.config.server import permissions
from bot.config.server.schema import ServerConfig
from bot.config.settings import env_file
from bot.config.settings.environment import Settings
from bot.github.errors import GitHubError, Refused
from bot.github.registration import convert
from bot.model.apps import NewApp
from bot.model.modes import FEATURES
from bot.service.setup import first_admin
from bot.service.setup.manifest import MAX_NAME, USUAL_FEATURES, AppChoices, is_plain_address
from bot.web import pages
from bot.web.connections import BoundedSite
from bot.web.setup.first_admin import COOKIE, stylesheet

log = structlog.get_logger()
USUAL_EXTRAS = ("teams", "workflow results")
LINK_SECONDS = 3600
SESSION_SECONDS = 2 * 3600
_MAX_STATES = 20


def _same(given: str, secret: str) -> bool:
    return bool(secret) and given.isascii() and hmac.compare_digest(given, secret)


class SetUp:
    """Takes one operator from the printed link to stored keys.

    What the environment sets is not asked again.
    """

    def __init__(
        self,
        settings: Settings,
        config: ServerConfig,
        mode_is_set: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._config, self._clock = settings, config, clock
        given = {"MODE": mode_is_set, "PUBLIC_URL": settings.public_url, "FEATURES": settings.features}
        self._fixed = [name for name, value in given.items() if value]
        self._keys_file = settings.data_dir / env_file.FILE_NAME
        self._root = urlsplit(settings.public_url or "").path
        self._token, self._session, self._csrf = secrets.token_urlsafe(32), "", secrets.token_urlsafe(24)
        self._until = clock() + LINK_SECONDS
        features = settings.features or USUAL_FEATURES
        mode = settings.mode if mode_is_set else "shadow"
        self._choices = AppChoices("", settings.public_url or "", "", mode, features, USUAL_EXTRAS)
        self._states: dict[str, AppChoices] = {}
        self._finishing = asyncio.Lock()
        self._unsaved: tuple[NewApp, AppChoices] | None = None
        self._created: dict[str, Any] = {}
        self.stored = asyncio.Event()
        """Set once the keys are on disk. The browser then waits for `started`."""
        self.started: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def link(self, own_url: str) -> str:
        return f"{self._settings.public_url or own_url}/setup?token={self._token}"

    def _page(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        return pages.render_alone(template, status, root=self._root, **values)

    def _message(self, status: int, title: str, message: str) -> web.Response:
        return self._page("message.html", status, title=title, message=message)

    def _is_operator(self, request: web.Request) -> bool:
        return _same(request.cookies.get(COOKIE, ""), self._session) and self._clock() < self._until

    def _turn_away(self, more: str = "") -> web.Response:
        said = "Open the link that the server printed. It works once, in one browser, for an hour. "
        return self._message(403, "Pullwright is not set up yet", f"{said}A restart prints a new one. {more}")

    def _halt(self, status: int, title: str, message: str, *, back: bool = False) -> web.Response:
        """Render an error page. With `back` it links to the form; otherwise the operator should reload it."""
        return self._page("setup_halt.html", status, title=title, message=message, back=back)

    async def show(self, request: web.Request) -> web.Response:
        if _same(request.query.get("token", ""), self._token) and self._clock() < self._until:
            self._token, self._session = "", secrets.token_urlsafe(32)
            self._until = self._clock() + SESSION_SECONDS
            log.info("the set-up link was opened")
            response = web.HTTPSeeOther(f"{self._root}/setup", headers=pages.HEADERS)
            secure = (self._settings.public_url or "").startswith(f"https://{request.host}")
            # Not Strict: the way back from GitHub starts on another site.
            response.set_cookie(COOKIE, self._session, httponly=True, samesite="Lax", secure=secure)
            raise response
        return self._form({}) if self._is_operator(request) else self._turn_away()

    def _form(self, problems: dict[str, str]) -> web.Response:
        return self._page(
            "setup_form.html",
            422 if problems else 200,
            choices=self._choices,
            problems=problems,
            fixed=self._fixed,
            form_key=self._csrf,
            features=SUMMARIES,
            extras=permissions.EXTRAS,
            max_name=MAX_NAME,
        )

    def _read_choices(self, form: Any) -> AppChoices:
        def text(name: str) -> str:
            return str(form.get(name, "")).strip()

        known, ticked = self._choices, form.getall("feature", [])
        return AppChoices(
            name=text("name"),
            public_url=self._settings.public_url or text("public_url").rstrip("/"),
            organisation=None if text("owner") == "personal" else text("organisation").removeprefix("@"),
            mode=known.mode if "MODE" in self._fixed else "live" if text("mode") == "live" else "shadow",
            picked=self._settings.features or tuple(name for name in FEATURES if name in ticked),
            extras=tuple(name for name in permissions.EXTRAS if name in form.getall("extra", [])),
        )

    def _obstacle(self) -> str | None:
        """Say why the keys could not be stored just now. None if they could."""
        file = self._keys_file
        try:
            if env_file.read(self._settings.data_dir).get("PULLWRIGHT_APP_ID"):
                return f"{file} now has another App's keys. Restart the server to use those."
            env_file.rehearse(self._settings.data_dir)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            return f"{file} cannot be written: {why}. Mend that, and reload this page."
        return None

    async def review(self, request: web.Request) -> web.Response:
        if not self._is_operator(request):
            return self._turn_away()
        try:
            form = await request.post()
        except (ValueError, LookupError):
            raise web.HTTPBadRequest(text="The form is not readable text.\n") from None
        if not _same(str(form.get("csrf", "")), self._csrf):
            return self._halt(403, "The form has expired", "Nothing was created.", back=True)
        choices = self._choices = self._read_choices(form)
        if problems := dict(choices.problems(self._settings, self._config)):
            return self._form(problems)
        if obstacle := self._obstacle():
            return self._halt(507, "The App's keys could not be kept", obstacle)
        state = secrets.token_urlsafe(24)
        self._states = dict([*self._states.items(), (state, choices)][-_MAX_STATES:])
        # The cookie is where the browser found us, which through a tunnel is not the public address.
        origin = request.headers.get("Origin", "")
        origin = origin if is_plain_address(origin) else f"{request.scheme}://{request.host}"
        response = self._page(
            "setup_review.html",
            choices=choices,
            titles=permissions.TITLES,
            action=choices.registration_url(self._settings.web_url, state),
            manifest=json.dumps(choices.manifest(f"{origin}{self._root}/setup/created")),
            keys_file=self._keys_file,
        )
        github = urlsplit(self._settings.web_url)
        response.headers["Content-Security-Policy"] = pages.HEADERS["Content-Security-Policy"].replace(
            "form-action 'self'", f"form-action {github.scheme}://{github.netloc}"
        )
        # Under `same-origin`, the browser would name its origin to GitHub as `null`.
        response.headers["Referrer-Policy"] = "strict-origin"
        return response

    async def finish(self, request: web.Request) -> web.Response:
        if not self._is_operator(request):
            return self._turn_away(
                "If GitHub sent you here, open this address in the browser that began the set-up. "
                "Failing that, delete the new App on GitHub, and begin again."
            )
        async with self._finishing:
            # A reload while the bot starts gets the same page.
            if not self._created and (halt := await self._fetch_and_store(request)) is not None:
                return halt
        return self._page("setup_created.html", started=await self.started, **self._created)

    async def _fetch_and_store(self, request: web.Request) -> web.Response | None:
        """Fetch the new App's keys from GitHub and store them. Returns an error page if that fails."""
        state, code = request.query.get("state", ""), request.query.get("code", "")
        choices = next((one for known, one in self._states.items() if _same(state, known)), None)
        if not (choices and code.isascii() and code.replace("-", "").replace("_", "").isalnum()):
            said = "This is not GitHub's answer to the form that was sent from here. Nothing was stored."
            return self._halt(400, "The App was not set up", said, back=True)
        if obstacle := self._obstacle():
            return self._halt(507, "The App's keys could not be kept", obstacle)
        try:
            self._unsaved = self._unsaved or (await convert(self._settings.api_url, code), choices)
        except Refused as refusal:
            said = f"GitHub says that {refusal.message}. Delete the App there if it exists, and begin again."
            return self._halt(400, "GitHub gave no keys", said, back=True)
        except GitHubError as error:
            return self._halt(503, "GitHub gave no keys yet", f"Reload this page to try again: {error}.")
        try:
            self._store(*self._unsaved)
        except OSError as error:
            said = f"{error.strerror}. Leave the server running, mend that, and reload this page."
            return self._halt(507, "The App's keys are not stored yet", said)
        return None

    def _store(self, app: NewApp, choices: AppChoices) -> None:
        data_dir, admin_url = self._settings.data_dir, None
        env_file.write(data_dir, choices.stored(app, self._settings))
        log.info("the App was created", app=app.profile.slug, keys=str(self._keys_file))
        if not self._settings.admins:
            with suppress(OSError):
                key = first_admin.invite(data_dir, app.profile.install_url, self._session)
                admin_url = f"{choices.public_url}/setup/admin?key={key}"
        self._created = {
            "app": app.profile,
            "choices": choices,
            "keys_file": self._keys_file,
            "admin_url": admin_url,
        }
        self.stored.set()

    def routes(self) -> list[web.RouteDef]:
        async def alive(_request: web.Request) -> web.Response:
            return web.Response(text="ok\n")

        async def home(request: web.Request) -> web.Response:
            if self._is_operator(request):
                raise web.HTTPSeeOther(f"{self._root}/setup", headers=pages.HEADERS)
            return self._message(
                503, "Pullwright is not set up yet", "Open the link that the server printed."
            )

        async def not_yet(_request: web.Request) -> web.Response:
            return web.Response(status=503, text="Pullwright is not set up yet.\n")

        return [
            web.get("/healthz", alive),
            web.get("/", home),
            # A HEAD, as from a link checker, must spend neither the link nor the code.
            web.get("/setup", self.show, allow_head=False),
            web.post("/setup", self.review),
            web.get("/setup/created", self.finish, allow_head=False),
            *pages.static_routes(),
            stylesheet(),
            web.route("*", "/{anything:.*}", not_yet),
        ]


@asynccontextmanager
async def offering(setup: SetUp, host: str, port: int) -> AsyncIterator[tuple[BoundedSite, int]]:
    """Serve the set-up pages. Stopping the site frees the port, and still answers the requests in flight."""

    async def close_after(_request: web.Request, response: web.StreamResponse) -> None:
        # A connection that stayed open would go on leading here, once the real server has the port.
        response.force_close()
        response.headers["Connection"] = "close"

    app = web.Application(client_max_size=pages.MAX_FORM_BYTES)
    app.add_routes(setup.routes())
    app.on_response_prepare.append(close_after)
    runner = web.AppRunner(app, shutdown_timeout=40)
    await runner.setup()
    try:
        site = BoundedSite(runner, host, port)
        await site.start()
        yield site, runner.addresses[0][1]
    finally:
        if not setup.started.done():
            setup.started.set_result(False)
        await runner.cleanup()
