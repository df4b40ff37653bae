"""Performs the last step of the manifest flow, which trades its code for the new App's keys."""

from urllib.parse import quote

import aiohttp

from bot.github.client import API_VERSION, TIMEOUT
from bot.github.errors import Refused, Unavailable
from bot.github.parsing import Json
from bot.model.apps import AppPermissions, AppProfile, NewApp

HEADERS = {
    "Accept": "application/vnd.github+json",
    "User-Agent": "pullwright",
    "X-GitHub-Api-Version": API_VERSION,
}


def allowance(holder: Json, account: Json | None) -> AppPermissions:
    """Parse the permissions of an App or an installation.

    An enterprise has a slug where others have a login.
    """
    account = account or {}
    return AppPermissions(
        account.get("login") or account.get("slug", ""),
        account.get("id", 0),
        account.get("type") != "User",
        dict(holder.get("permissions") or {}),
        tuple(holder.get("events") or ()),
    )


def profile(app: Json) -> AppProfile:
    return AppProfile(
        app["id"],
        app.get("slug", ""),
        app.get("client_id", ""),
        app.get("html_url", ""),
        allowance(app, app.get("owner")),
    )


async def convert(api_url: str, code: str) -> NewApp:
    """Trade the code for the App's keys, which GitHub gives only once.

    Raises Refused for a code that is used or too old.
    """
    url = f"{api_url}/app-manifests/{quote(code, safe='')}/conversions"
    try:
        async with (
            aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True) as session,
            session.post(url, headers=HEADERS, allow_redirects=False) as reply,
        ):
            if reply.status in (404, 422):
                raise Refused(reply.status, "the code is used or over an hour old")
            if reply.status != 201:
                raise Unavailable(f"GitHub answered {reply.status}")
            app = await reply.json(content_type=None)
        return NewApp(profile(app), app["pem"], app.get("webhook_secret") or "", app.get("client_secret", ""))
    # An error's own text could quote the address, and so the code.
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"cannot reach GitHub ({type(error).__name__})") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unavailable("GitHub's reply could not be read") from None
