"""Signed cookies. The server stores nothing, so they stay valid across restarts and between replicas."""

import hmac
from dataclasses import dataclass
from typing import Any

import jwt
from aiohttp import web

from bot.config.settings.environment import Settings
from bot.service.runtime.context import Clock

MAX_CHARACTERS = 2200
"""For one cookie's values. Encoded, they fit a browser's 4 KiB, and all our cookies fit an 8 KiB header."""


@dataclass(frozen=True)
class SignedCookie:
    settings: Settings
    clock: Clock
    purpose: str
    seconds: int

    @property
    def _secure(self) -> bool:
        return (self.settings.public_url or "").startswith("https://")

    @property
    def _name(self) -> str:
        """The cookie's name. The prefix `__Host-` keeps neighbouring subdomains from setting it."""
        return f"{'__Host-' if self._secure else ''}pullwright-{self.purpose}"

    @property
    def _key(self) -> bytes:
        """The signing key. Changing the client secret or the App's key signs everyone out."""
        settings = self.settings
        about = f"{self.purpose}\n{settings.public_url}\n{settings.private_key}"
        return hmac.digest(settings.client_secret.encode(), about.encode(), "sha256")

    def read(self, request: web.Request) -> dict[str, Any] | None:
        """Read the cookie's values. None if it is missing, altered or expired."""
        text = request.cookies.get(self._name, "")
        if not (self.settings.offers_sign_in and text.isascii()):
            return None
        try:
            values = jwt.decode(text, self._key, ["HS256"])
        except jwt.PyJWTError:
            return None
        return values if self.clock().timestamp() < values["until"] else None

    def write(self, response: web.StreamResponse, **values: object) -> None:
        until = int(self.clock().timestamp()) + self.seconds
        self._set(response, jwt.encode(values | {"until": until}, self._key, "HS256"), self.seconds)

    def clear(self, response: web.StreamResponse) -> None:
        self._set(response, "", 0)

    def _set(self, response: web.StreamResponse, text: str, seconds: int) -> None:
        # Not Strict: the way back from GitHub, and a link in a check, both start on another site.
        response.set_cookie(
            self._name, text, max_age=seconds, httponly=True, samesite="Lax", secure=self._secure
        )
