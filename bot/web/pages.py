"""What every page shares: the templates, the headers, who is signed in, and the guard on forms."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any
from urllib.parse import urlencode, urlsplit

import jinja2
import structlog
from aiohttp import web

from bot.config.settings.environment import Settings
from bot.github.errors import GitHubError
from bot.model.people import Account
from bot.service.dashboard.access import AccessUnknown
from bot.service.runtime.context import Clock
from bot.store.database import Database, StoreError
from bot.web.cookies import SignedCookie
from bot.web.drafts import Drafts
from bot.web.filters import FILTERS
from bot.web.query_queues import in_queue

log = structlog.get_logger()
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
SESSION_SECONDS = 3600
MAX_FORM_BYTES = 64 * 1024
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bot.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(FILTERS)
_SECTIONS = [
    ("Repositories", "/"),
    ("Pull requests", "/queue"),
    ("Merge queues", "/merge-queues"),
    ("Pools", "/pools"),
    ("Mirrors", "/mirrors"),
]


def render_alone(template: str, status: int = 200, /, **values: Any) -> web.Response:
    """Render a page without a running service. It has no navigation or visitor unless `values` gives them."""
    alone: dict[str, Any] = {"root": "", "visitor": None, "csrf": "", "sign_in_url": None, "sections": []}
    body = _TEMPLATES.get_template(template).render(alone | values).encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=HEADERS)


def sign_in_path(back: str) -> str:
    """The path that starts a sign-in, and leads to `back` afterwards."""
    return f"/signin/start?{urlencode({'next': back})}"


class Pages:
    """Rendering, sessions and forms for a module of routes. It has no state, so each module makes its own."""

    def __init__(self, db: Database, settings: Settings, clock: Clock) -> None:
        self._settings, self._now, self._db = settings, clock, db
        self._session = SignedCookie(settings, clock, "session", SESSION_SECONDS)
        self.drafts = Drafts(settings, clock)
        # Behind a proxy the public URL may have a path, which every link needs.
        self._root = urlsplit(settings.public_url or "").path

    def visitor(self, request: web.Request) -> Account | None:
        """Get the signed-in account. This says nothing of its rights, which must be read from GitHub."""
        session = self._session.read(request)
        return Account(session["id"], session["login"]) if session else None

    def require_visitor(self, request: web.Request) -> Account:
        """Get the signed-in account, or raise a redirect to GitHub's sign-in and back."""
        if visitor := self.visitor(request):
            return visitor
        raise self.redirect(self._sign_in_path(request))

    def sign_in(
        self, request: web.Request, response: web.StreamResponse, account: Account, admin: bool = False
    ) -> None:
        """Start a session. `admin` only adds the Admin link and query priority; it grants no access."""
        # If the same person is signed in already, the forms in their other tabs stay valid.
        before = self.visitor(request)
        csrf = self.csrf_token(request) if before and before.id == account.id else secrets.token_urlsafe(24)
        self._session.write(response, id=account.id, login=account.login, csrf=csrf, admin=admin)

    def sign_out(self, request: web.Request, response: web.StreamResponse) -> None:
        self.drafts.drop(request, response)
        self._session.clear(response)

    def csrf_token(self, request: web.Request) -> str:
        """Get the value for a form's hidden field `csrf`. Empty if nobody is signed in."""
        return str((self._session.read(request) or {}).get("csrf", ""))

    async def form(self, request: web.Request) -> dict[str, str]:
        """Read a posted form. Raises a 403 page unless it came from one of our pages, in this session."""
        posted: dict[str, str] = {}
        if request.content_type == "application/x-www-form-urlencoded":
            try:
                fields = await request.clone(client_max_size=MAX_FORM_BYTES).post()
            except (ValueError, LookupError):
                raise web.HTTPBadRequest(text="The form is not readable text.\n") from None
            posted = {name: str(value) for name, value in fields.items()}
        given, expected = posted.pop("csrf", ""), self.csrf_token(request)
        if not (expected and given.isascii() and hmac.compare_digest(given, expected)):
            raise self._expired(request, posted)
        return posted

    def _expired(self, request: web.Request, posted: dict[str, str]) -> web.HTTPForbidden:
        """Make the page for a form from another session. It leads back to the form, with what was typed."""
        draft = self.drafts.packed(request, posted) if self._settings.offers_sign_in else ""
        back = "/signin" if request.path == "/signout" else request.rel_url.raw_path
        text = self.render(request, "expired.html", kept=bool(draft), back=back).text
        response = web.HTTPForbidden(text=text, content_type="text/html", headers=HEADERS)
        if draft:
            self.drafts.keep(response, draft)
        return response

    def redirect(self, path: str) -> web.HTTPSeeOther:
        """Make a redirect to one of our own paths. No `path` can lead to another site."""
        fine = path.startswith("/") and path.isascii() and path.isprintable() and len(path) <= 1000
        safe = fine and not path.startswith("//") and "\\" not in path
        location = (self._settings.public_url or "") + (path if safe else "/signin")
        response = web.HTTPSeeOther("/", headers=HEADERS)
        response.headers["Location"] = location
        return response

    def _sign_in_path(self, request: web.Request) -> str:
        if request.path.startswith(("/signin", "/signout")):
            return "/signin/start"
        return sign_in_path(request.rel_url.raw_path_qs)

    def render(
        self, request: web.Request, template: str, status: int = 200, /, **values: Any
    ) -> web.Response:
        """Render a page. Templates also get `root`, `now`, `visitor`, `csrf` and `sign_in_url`."""
        admin = (self._session.read(request) or {}).get("admin")
        shared = {
            "root": self._root,
            "now": self._now(),
            "visitor": self.visitor(request),
            "csrf": self.csrf_token(request),
            "sign_in_url": self._root + self._sign_in_path(request)
            if self._settings.offers_sign_in
            else None,
            "sections": _SECTIONS + ([("Admin", "/admin")] if admin else []),
        }
        return render_alone(template, status, **shared | values)

    def not_found(self, request: web.Request) -> web.HTTPNotFound:
        """Make the 404 page, which is the same for what does not exist and what the visitor may not read."""
        text = self.render(request, "not_found.html").text
        return web.HTTPNotFound(text=text, content_type="text/html", headers=HEADERS)

    def for_unknown_addresses(self) -> web.RouteDef:
        """Make the last route, which takes what no other does. A middleware would slow every webhook."""

        async def answer(request: web.Request) -> web.StreamResponse:
            own = request.match_info.route.resource
            others = [await one.resolve(request) for one in request.app.router.resources() if one is not own]
            if allowed := {method for _, methods in others for method in methods}:
                raise web.HTTPMethodNotAllowed(request.method, allowed)
            raise self.not_found(request)

        return web.route("*", "/{address:(?s:.*)}", answer)

    def guarded(self, handler: Handler) -> Handler:
        """Wrap a page's handler so that it answers 503, with no detail, when GitHub or the database fails.

        Admins, signed-in visitors and strangers each have their own queue of queries, so no crowd delays an
        admin.
        """

        async def handle(request: web.Request) -> web.StreamResponse:
            session = self._session.read(request)
            queue_name = "anyone" if session is None else "admins" if session.get("admin") else "signed in"
            try:
                with in_queue(self._db, queue_name):
                    return await handler(request)
            except (GitHubError, StoreError) as error:
                # The later lines of a database's error can contain what was typed into a form.
                log.warning("cannot serve a page", error=str(error).partition("\n")[0])
                return self.render(
                    request,
                    "unavailable.html",
                    503,
                    github=isinstance(error, GitHubError),
                    about_access=isinstance(error, AccessUnknown),
                    posted=request.method == "POST",
                    pausing=request.path == "/admin/pause",
                )

        return handle

    def message(
        self, request: web.Request, status: int, title: str, message: str, **values: Any
    ) -> web.Response:
        """Render a title and a sentence. `onward`, a button's words and address, adds that button."""
        return self.render(request, "message.html", status, title=title, message=message, **values)


def static(name: str, content_type: str = "text/css") -> web.RouteDef:
    """Serves a file that lies among the templates."""
    text = resources.files("bot.web").joinpath("templates", name).read_text("utf-8")

    async def send(_request: web.Request) -> web.Response:
        headers = HEADERS | {"Cache-Control": "max-age=600"}
        return web.Response(text=text, content_type=content_type, headers=headers)

    return web.get(f"/static/{name}", send)


def static_routes() -> list[web.RouteDef]:
    return [static("style.css")]
