"""The end of set-up, on the running server: the first admin, and what to do next."""

from importlib import resources

import structlog
from aiohttp import web

from bot.config.settings import env_file
from bot.config.settings.environment import Settings
from bot.service.dashboard.access import AccessControl
from bot.service.runtime.context import Clock
from bot.service.setup import first_admin
from bot.store.database import Database
from bot.web.pages import HEADERS, Pages

log = structlog.get_logger()
COOKIE = "pullwright-setup"


def stylesheet() -> web.RouteDef:
    style = resources.files("bot.web").joinpath("templates", "setup.css").read_text("utf-8")

    async def serve(_request: web.Request) -> web.Response:
        return web.Response(text=style, content_type="text/css", headers=HEADERS)

    return web.get("/static/setup.css", serve)


def routes(
    db: Database, settings: Settings, pages: Pages, access_control: AccessControl, clock: Clock
) -> list[web.RouteDef]:

    async def over(request: web.Request) -> web.Response:
        session = request.cookies.get(COOKIE, "")
        if session and first_admin.is_open(settings.data_dir, key := first_admin.key_for(session)):
            said = "Sign in, which makes you an admin of the dashboard. GitHub then asks what to cover."
            onward = ("Sign in and install", f"{settings.public_url}/setup/admin?key={key}")
            return pages.message(request, 200, "The App exists, and the bot is running", said, onward=onward)
        said = 'This server has its App. If a step is left, the command "pullwright doctor" names it.'
        return pages.message(request, 410, "Set-up is over", said)

    async def become_admin(request: web.Request) -> web.Response:
        key = request.query.get("key", "")
        if not first_admin.is_open(settings.data_dir, key):
            said = "It works once, for a day. To add an admin, put their numeric id in PULLWRIGHT_ADMINS."
            return pages.message(request, 410, "This link is used or too old", said)
        account = pages.require_visitor(request)
        try:
            install_url = await first_admin.redeem(
                db, settings, clock, key, account, access_control.add_admin
            )
        except OSError as error:
            log.error("cannot store the first admin", error=str(error))
            return pages.message(request, 507, "You are not an admin yet", "The server's log says why.")
        log.info("the App's creator is an admin", login=account.login, id=account.id)
        response = web.HTTPSeeOther(install_url, headers=HEADERS)
        pages.sign_in(request, response, account, admin=True)
        raise response

    async def done(request: web.Request) -> web.Response:
        """Show the next steps. Anyone can open this page, so only an admin is told about this server."""
        admin = await access_control.is_admin(pages.visitor(request))
        return pages.render(
            request,
            "setup_done.html",
            mode=settings.mode if admin else None,
            keys_file=settings.data_dir / env_file.FILE_NAME if admin else env_file.FILE_NAME,
        )

    return [
        web.get("/setup", over),
        web.get("/setup/created", over),
        web.get("/setup/admin", pages.guarded(become_admin), allow_head=False),
        web.get("/setup/done", pages.guarded(done)),
        stylesheet(),
    ]
