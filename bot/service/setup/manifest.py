"""What the operator chooses at set-up, and the App manifest and the settings that follow from it."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from bot.config.rules.features import with_needs
from bot.config.server import permissions
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import PREFIX, Settings
from bot.model.apps import NewApp
from bot.model.modes import FEATURES, Feature, Mode

MAX_NAME = 34
MAX_URL = 200
USUAL_FEATURES = tuple(feature for feature in FEATURES if feature not in ("mirror", "board"))
_URL = re.compile(
    r"https?://(\[[0-9a-f:]+\]|[\w-]+(\.[\w-]+)*)(:[1-9]\d{0,4})?(/[\w~-][\w.~-]*)*", re.A | re.I
)


def is_plain_address(url: str) -> bool:
    """Whether a URL is only a host and perhaps a path, with no user, query or fragment."""
    try:
        return len(url) <= MAX_URL and bool(_URL.fullmatch(url)) and urlsplit(url).port != 0
    except ValueError:
        return False


def _reach(url: str) -> str:
    """Guess from a URL's host whether it can be reached from this machine, its network, or anywhere."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return (
            "machine" if host.rpartition(".")[2] == "localhost" else "anywhere" if "." in host else "network"
        )
    if address.is_loopback or address.is_unspecified:
        return "machine"
    return "anywhere" if address.is_global else "network"


def github_can_reach(url: str, settings: Settings) -> bool:
    """Whether GitHub could deliver webhooks to this URL.

    An Enterprise Server may share a network with the bot, and the local GitHub shares its machine.
    """
    if _reach(url) == "machine":
        return _reach(settings.api_url) == "machine"
    return _reach(url) == "anywhere" or not urlsplit(settings.api_url).netloc.startswith("api.")


@dataclass(frozen=True)
class AppChoices:
    """What the operator entered in the set-up form."""

    name: str
    public_url: str
    organisation: str | None
    """None for a personal account."""
    mode: Mode
    picked: tuple[Feature, ...]
    extras: tuple[str, ...]

    @property
    def features(self) -> tuple[Feature, ...]:
        return with_needs(self.picked)

    @property
    def is_public(self) -> bool:
        """Whether the App must be public: only then can outside contributors sign in to sign the CLA."""
        return "cla" in self.features

    @property
    def wanted(self) -> permissions.WantedPermissions:
        extras = [name for name in self.extras if name != "teams" or self.organisation is not None]
        # An App that starts off must still be able to read, for the repositories that are turned on.
        mode: Mode = "live" if self.mode == "live" else "shadow"
        return permissions.wanted(permissions.with_extras(dict.fromkeys(self.features, mode), extras))

    def problems(self, settings: Settings, config: ServerConfig) -> Iterator[tuple[str, str]]:
        """Yield each mistake in the form, as the field's name and a message."""
        if not (self.name.isprintable() and any(map(str.isalnum, self.name)) and len(self.name) <= MAX_NAME):
            yield "name", f"Give the App a name of 1 to {MAX_NAME} characters."
        if self.organisation is not None and not re.fullmatch(
            r"[A-Za-z0-9][\w-]{0,38}", self.organisation, re.A
        ):
            yield "organisation", "Give the organisation's login, as it stands in its address on GitHub."
        if not is_plain_address(self.public_url):
            yield "public_url", "Give an address such as https://pullwright.example.com, with no ? or #."
        elif self.public_url.endswith("/webhook"):
            yield "public_url", "Leave out /webhook. This is the address of the whole server."
        elif not github_can_reach(self.public_url, settings):
            yield "public_url", "GitHub cannot reach this address. Use a public one; for a trial, a tunnel's."
        if not self.picked:
            yield "features", "Choose at least one feature."
        elif "board" in self.picked and self.organisation is None:
            yield "features", "Only an organisation's App can use a Projects board."
        elif "landing" in self.picked and "mirror" not in self.picked and config.mirrors:
            yield "features", "The server file has mirrors, so landing needs the mirror too."
        live = [name for name, entry in config.modes.items() if "live" in map(entry.of, FEATURES)]
        if self.mode == "shadow" and live:
            yield "mode", f"The server file sets {live[0]} to live. Change that first, and restart."

    def registration_url(self, web_url: str, state: str) -> str:
        owner = "" if self.organisation is None else f"/organizations/{self.organisation}"
        return f"{web_url}{owner}/settings/apps/new?state={state}"

    def manifest(self, redirect_url: str) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": "Carries pull requests from opened to landed.",
            "url": self.public_url,
            "public": self.is_public,
            "hook_attributes": {"url": f"{self.public_url}/webhook", "active": True},
            "redirect_url": redirect_url,
            "callback_urls": [f"{self.public_url}/signin/callback"],
            "setup_url": f"{self.public_url}/setup/done",
            "default_permissions": self.wanted.levels,
            "default_events": sorted(self.wanted.events),
        }

    def stored(self, app: NewApp, settings: Settings) -> dict[str, str]:
        """The environment variables to keep for the new App."""
        owner = app.profile.allowance
        values = {
            "MODE": self.mode,
            "FEATURES": "" if self.features == FEATURES else ",".join(self.features),
            "PUBLIC_URL": self.public_url,
            # For an organisation's App, GitHub does not say who made it. See `first_admin`.
            "ADMINS": "" if owner.is_organisation else str(owner.account_id),
            "GITHUB_API_URL": settings.api_url,
            "APP_ID": str(app.profile.id),
            "CLIENT_ID": app.profile.client_id,
            "CLIENT_SECRET": app.client_secret,
            "WEBHOOK_SECRET": app.webhook_secret,
            "PRIVATE_KEY": app.private_key,
        }
        return {PREFIX + name: value for name, value in values.items() if value}
